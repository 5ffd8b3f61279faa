#include "uring_flusher/encode/archive_writer.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>
#include <zstd.h>

#include <map>

#include "support/fd.h"
#include "support/files.h"
#include "support/path.h"
#include "uring_flusher/io/copier.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

constexpr size_t kPieceBytes = 1 << 20;
constexpr int kUsualLevel = 1;
// At this level zstd hardly looks for matches, and costs about as much as a copy.
constexpr int kStoringLevel = -(1 << 16);
constexpr off_t kWorthSampling = 64 << 10;
constexpr size_t kSampleBytes = 8 << 10;

// A row of zstd frames, each with a checksum. A frame has one level throughout.
class Compressor {
 public:
  Compressor() {
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, level_);
  }

  void set_level(int level) {
    if (std::exchange(level_, level) == level) return;
    add({}, ZSTD_e_end);
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, level);
  }

  void add(std::string_view bytes, ZSTD_EndDirective directive = ZSTD_e_continue) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (size_t left = 1; !failed && (in.pos < in.size || (directive == ZSTD_e_end && left > 0));) {
      ZSTD_outBuffer out{buffer_.data(), buffer_.size(), 0};
      left = ZSTD_compressStream2(context_.get(), &out, &in, directive);
      failed = ZSTD_isError(left) != 0;
      output.append(buffer_.data(), out.pos);
    }
  }

  // By samples from its start, middle and end.
  bool is_worth_compressing(int fd, off_t size) {
    std::string sample(3 * kSampleBytes, '\0');
    for (off_t part = 0; part < 3; ++part)
      sys::call(SYS_pread64, fd, &sample[part * kSampleBytes], kSampleBytes, part * (size - kSampleBytes) / 2);
    const size_t packed =
        ZSTD_compressCCtx(sampler_.get(), buffer_.data(), buffer_.size(), sample.data(), sample.size(), kUsualLevel);
    return packed < sample.size() * 95 / 100;
  }

  std::string output;
  bool failed = false;

 private:
  using Context = std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)>;
  Context context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  Context sampler_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string buffer_ = std::string(ZSTD_CStreamOutSize(), '\0');
  int level_ = kUsualLevel;
};

// Whatever its mode, if it is this user's.
Fd open_member(const std::string& path, std::optional<mode_t>& true_mode) {
  const auto open = [&] {
    return Fd{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  };
  Fd file = open();
  struct stat status {};
  if (file.get() != -EACCES || sys::stat(AT_FDCWD, path.c_str(), status) != 0 ||
      sys::chmod(AT_FDCWD, path.c_str(), (status.st_mode & 07777) | S_IRUSR) != 0)
    return file;
  file = open();
  true_mode = status.st_mode;
  sys::chmod(AT_FDCWD, path.c_str(), status.st_mode & 07777);
  return file;
}

}  // namespace

class ArchiveWriter::Stream {
 public:
  explicit Stream(const std::vector<Member>& members) : members_{members} {
    archive_write_set_format_pax(tar_.get());
    archive_write_set_format_option(tar_.get(), "pax", "xattrheader", "SCHILY");  // the one that GNU tar knows
    archive_write_set_bytes_per_block(tar_.get(), 0);
    const auto take = [](archive*, void* compressor, const void* bytes, size_t size) {
      static_cast<Compressor*>(compressor)->add({static_cast<const char*>(bytes), size});
      return static_cast<la_ssize_t>(size);
    };
    archive_write_open(tar_.get(), &compressor_, nullptr, take, nullptr);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { archive_write_fail(tar_.get()); }  // or it would pad an unfinished member to its full size

  IoError next(std::string& piece) {
    IoError error;
    // Counted, since a long run of zeros makes next to nothing.
    for (size_t taken = 0;
         !error && !ended_ &&
         (compressor_.output.empty() || (compressor_.output.size() < kPieceBytes && taken < 16 * kPieceBytes));
         taken += 1024) {
      if (offset_ < size_) {
        error = add_data(taken);
      } else if (index_ < members_.size()) {
        error = add_header(members_[index_++]);
      } else {
        if (archive_write_close(tar_.get()) != ARCHIVE_OK) error = {EIO, "pack", members_[0].name};
        compressor_.add({}, ZSTD_e_end);
        ended_ = true;
      }
      if (compressor_.failed) error = {ENOMEM, "compress", members_[0].name};
    }
    piece = std::exchange(compressor_.output, {});
    return error;
  }

  Totals totals;

 private:
  IoError add_header(const Member& member) {
    std::optional<mode_t> mode = member.mode;
    Metadata metadata;
    int result = 0;
    if (S_ISREG(member.type)) {
      file_ = open_member(member.source, mode);
      result = std::min(file_.get(), 0);
      if (file_) metadata = Metadata::read(file_.get());
    } else if ((result = sys::stat(AT_FDCWD, member.source.c_str(), metadata.status)) == 0 && S_ISDIR(member.type)) {
      metadata = Metadata::read(member.source.c_str());
    }
    struct stat& status = metadata.status;
    if (result == -ENOENT && index_ == 1 && member.mode && !member.is_local) {
      // Another node has removed its plain directory.
      status.st_mode = *member.mode;
      status.st_uid = geteuid();
      status.st_gid = getegid();
      result = 0;
    }
    if (result == 0 && (status.st_mode & S_IFMT) != member.type) result = -ENOENT;
    if (!member.is_local && index_ > 1 && (result == -ENOENT || result == -ENOTDIR || result == -ELOOP))
      return ++totals.missing, IoError{};
    if (result < 0) return {-result, "read, to pack it,", member.name};
    status.st_mode = mode.value_or(status.st_mode);
    if (member.mtime) status.st_mtim = to_timespec(*member.mtime);
    describe(member, metadata);
    // It warns of a name that is not ASCII, and stores its bytes.
    if (archive_write_header(tar_.get(), entry_.get()) < ARCHIVE_WARN) return {EINVAL, "pack", member.name};
    ++totals.members;
    restrict_readers(metadata);
    if (size_ > 0) {
      const bool stores = size_ >= kWorthSampling && !compressor_.is_worth_compressing(file_.get(), size_);
      compressor_.set_level(stores ? kStoringLevel : kUsualLevel);
    }
    return {};
  }

  void restrict_readers(const Metadata& metadata) {
    const mode_t mode = metadata.status.st_mode;
    if (totals.members == 1) totals.group = metadata.status.st_gid;
    const mode_t needed = S_ISDIR(mode) ? 05 : 04;
    const bool has_acl =
        std::ranges::any_of(metadata.attributes, [](const auto& each) { return each.first == view::kAccessAcl; });
    const bool to_group = !has_acl && (mode >> 3 & needed) == needed;
    const bool to_all = to_group && (mode & needed) == needed;
    if (!to_all) totals.readable &= ~S_IRWXO;
    if (!to_all && (!to_group || metadata.status.st_gid != totals.group)) totals.readable &= ~S_IRWXG;
  }

  void describe(const Member& member, const Metadata& metadata) {
    const struct stat& status = metadata.status;
    archive_entry* entry = archive_entry_clear(entry_.get());
    archive_entry_copy_pathname(entry, member.name.c_str());
    archive_entry_set_mode(entry, status.st_mode);
    archive_entry_set_uid(entry, status.st_uid);
    archive_entry_set_gid(entry, status.st_gid);
    archive_entry_set_mtime(entry, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
    offset_ = size_ = 0;
    if (!S_ISDIR(member.type) && (member.is_linked || status.st_nlink > 1)) {
      const auto [first, is_first] = linked_.emplace(std::pair{status.st_dev, status.st_ino}, &member);
      if (!is_first) return archive_entry_copy_hardlink(entry, first->second->name.c_str());
    }
    for (const auto& [name, value] : metadata.attributes)
      archive_entry_xattr_add_entry(entry, name.c_str(), value.data(), value.size());
    if (S_ISLNK(member.type)) archive_entry_copy_symlink(entry, read_link(member.source).c_str());
    if (!S_ISREG(member.type)) return;
    archive_entry_set_size(entry, size_ = status.st_size);
    stretches_.clear();
    const bool may_have_holes = status.st_blocks * 512 < size_ && sys::seek(file_.get(), 0, SEEK_HOLE) < size_;
    if (may_have_holes) describe_holes();
  }

  void describe_holes() {
    for (off_t end = 0; end < size_;) {
      const long start = sys::seek(file_.get(), end, SEEK_DATA);
      if (start == -ENXIO || start >= size_) break;
      end = std::min<off_t>(sys::seek(file_.get(), start, SEEK_HOLE), size_);
      if (start < 0 || end <= start) return stretches_.clear();
      stretches_.emplace(end, start);
    }
    for (const auto& [end, start] : stretches_) archive_entry_sparse_add_entry(entry_.get(), start, end - start);
    if (stretches_.emplace(size_, size_).second) archive_entry_sparse_add_entry(entry_.get(), size_, 0);
  }

  IoError add_data(size_t& taken) {
    const std::string& name = members_[index_ - 1].name;
    const auto stretch = stretches_.upper_bound(offset_);
    const bool in_hole = stretch != stretches_.end() && offset_ < stretch->second;
    const off_t end = stretch == stretches_.end() ? size_ : in_hole ? stretch->second : stretch->first;
    long got = std::min<off_t>(end - offset_, kPieceBytes);
    // libarchive steps over what it is given for a hole, and fills out a file that has shrunk.
    if (!in_hole) got = sys::call(SYS_pread64, file_.get(), block_.data(), got, offset_);
    if (got < 0) return {static_cast<int>(-got), "read, to pack it,", name};
    if (got > 0 && archive_write_data(tar_.get(), block_.data(), got) < 0) return {EIO, "pack", name};
    offset_ = got > 0 ? offset_ + got : size_;
    if (!in_hole) totals.bytes += got, taken += got;
    return {};
  }

  const std::vector<Member>& members_;
  size_t index_ = 0;
  Compressor compressor_;
  std::unique_ptr<archive, int (*)(archive*)> tar_{archive_write_new(), archive_write_free};
  std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry_{archive_entry_new(), archive_entry_free};
  std::map<std::pair<dev_t, ino_t>, const Member*> linked_;
  Fd file_;
  off_t offset_ = 0;
  off_t size_ = 0;
  std::map<off_t, off_t> stretches_;  // of data, if it has holes: from each one's end to its start
  std::string block_ = std::string(kPieceBytes, '\0');
  bool ended_ = false;
};

ArchiveWriter::ArchiveWriter(const std::vector<Member>& members) : stream_{std::make_unique<Stream>(members)} {}
ArchiveWriter::~ArchiveWriter() = default;
IoError ArchiveWriter::next(std::string& piece) { return stream_->next(piece); }
const ArchiveWriter::Totals& ArchiveWriter::totals() const { return stream_->totals; }

}  // namespace sea::mover
