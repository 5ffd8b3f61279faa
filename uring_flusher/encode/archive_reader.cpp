#include "uring_flusher/encode/archive_reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <unistd.h>
#include <zstd.h>

#include <map>
#include <memory>

#include "support/fd.h"
#include "support/path.h"
#include "support/text.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

struct Unusable {
  int error;
  std::string cause;
};

[[noreturn]] void fail_in_tier(long result) {
  const int error = static_cast<int>(result == -EDQUOT ? ENOSPC : -result);
  throw Unusable{
      error, error == ENOSPC ? "it does not fit in the tiers" : "in a tier: " + std::generic_category().message(error)};
}

// Not libarchive's own, which stops at the end of the tar and so never sees the last checksum.
class Decompressor {
 public:
  Decompressor(int fd, size_t block) : fd_{fd}, input_(block, '\0') {}

  // Empty at the end, and after a failure.
  std::string_view next() {
    ZSTD_outBuffer out{output_.data(), output_.size(), 0};
    while (out.pos == 0 && failure.error == 0) {
      if (in_.pos == in_.size && !more_to_give_) {
        const long got = sys::call(SYS_read, fd_, input_.data(), input_.size());
        if (got < 0) failure = {static_cast<int>(-got), std::generic_category().message(static_cast<int>(-got))};
        if (got == 0 && wanted_ != 0) failure = {EIO, "it is cut short"};
        if (got <= 0) break;
        in_ = {input_.data(), static_cast<size_t>(got), 0};
      }
      wanted_ = ZSTD_decompressStream(context_.get(), &out, &in_);
      more_to_give_ = out.pos == out.size && wanted_ != 0;
      if (ZSTD_isError(wanted_) != 0)
        failure = {EIO, std::string{"it is damaged ("} + ZSTD_getErrorName(wanted_) + ")"};
    }
    return {output_.data(), failure.error == 0 ? out.pos : 0};
  }

  Unusable failure{};

 private:
  int fd_;
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::string input_;
  std::string output_ = std::string(ZSTD_DStreamOutSize(), '\0');
  ZSTD_inBuffer in_{};
  size_t wanted_ = 1;
  bool more_to_give_ = false;
};

// Each step is as far as the tier and this user's rights allow, as with tar.
void restore_metadata(archive_entry* entry, const StagedMember& member) {
  const char* path = member.path.c_str();
  if (archive_entry_gid(entry) != getegid())
    sys::call(SYS_fchownat, AT_FDCWD, path, -1, archive_entry_gid(entry), AT_SYMLINK_NOFOLLOW);
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  for (const bool acls : {false, true}) {  // an ACL may take away the right to set the others
    for (archive_entry_xattr_reset(entry); archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK;) {
      const std::string_view text = name;
      if (acls ? text == view::kAccessAcl || text == view::kDefaultAcl : text.starts_with("user."))
        sys::call(SYS_lsetxattr, path, name, value, size, 0);
    }
  }
  // Another user's archive must not make a program that runs as this one.
  const mode_t allowed = S_ISDIR(member.type) || archive_entry_uid(entry) == geteuid() ? 07777 : 01777;
  if (!S_ISLNK(member.type)) sys::chmod(AT_FDCWD, path, archive_entry_perm(entry) & allowed);
  const timespec modified{archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
  const std::array<timespec, 2> times{modified, modified};
  sys::call(SYS_utimensat, AT_FDCWD, path, times.data(), AT_SYMLINK_NOFOLLOW);
}

class Extractor {
 public:
  Extractor(const std::string& top, std::vector<StagingPlace> places, std::vector<StagedMember>& members)
      : top_{top}, places_{std::move(places)}, members_{members} {}

  void make_top() { add_directory(0, {}); }

  void read(int fd, bool top_only) {
    Decompressor bytes{fd, top_only ? size_t{128} << 10 : size_t{1} << 20};
    const std::unique_ptr<archive, int (*)(archive*)> tar{archive_read_new(), archive_read_free};
    const auto give = [](archive*, void* source, const void** block) -> la_ssize_t {
      const std::string_view next = static_cast<Decompressor*>(source)->next();
      *block = next.data();
      return static_cast<la_ssize_t>(next.size());
    };
    const auto check = [&](int result) {
      if (bytes.failure.error != 0) throw Unusable{bytes.failure};
      const char* reason = archive_error_string(tar.get());
      if (result < ARCHIVE_WARN || result == ARCHIVE_RETRY)
        throw Unusable{EIO, "it is damaged (" + printable(reason != nullptr ? reason : "not a tar") + ")"};
      return result != ARCHIVE_EOF;
    };
    archive_read_support_format_tar(tar.get());
    check(archive_read_open(tar.get(), &bytes, nullptr, give, nullptr));
    for (archive_entry* entry = nullptr; check(archive_read_next_header(tar.get(), &entry));) {
      if (top_only) {
        if (components_of(archive_entry_pathname(entry)).empty() && archive_entry_filetype(entry) == AE_IFDIR)
          add(entry);
        return;
      }
      const size_t index = add(entry);
      if (!S_ISREG(members_[index].type) || members_[index].path.empty()) continue;
      const void* block = nullptr;
      size_t size = 0;
      for (la_int64_t offset = 0; check(archive_read_data_block(tar.get(), &block, &size, &offset));)
        write(members_[index], {static_cast<const char*>(block), size}, offset);
      if (const int error = sys::status(SYS_ftruncate, file_.get(), archive_entry_size(entry))) fail_in_tier(error);
      file_ = Fd{};
      restore_metadata(entry, members_[index]);
    }
    constexpr size_t kMostPadding = 64 << 20;
    for (size_t padding = 0, size = 1; size > 0; padding += size) {
      if (padding > kMostPadding) throw Unusable{EIO, "it is damaged (data follows its end)"};
      size = bytes.next().size();
    }
    check(ARCHIVE_OK);
  }

 private:
  // Below the top.
  [[nodiscard]] std::vector<std::string> components_of(const char* path) const {
    std::string_view rest = path != nullptr ? path : "";
    if (rest.size() >= PATH_MAX) throw Unusable{ENAMETOOLONG, "a member's path is longer than 4,095 bytes"};
    std::vector<std::string> names;
    bool is_inside = !rest.starts_with('/');
    for (std::string_view name = take_component(rest); !name.empty(); name = take_component(rest)) {
      if (name != ".") names.emplace_back(name);
      is_inside &= name != ".." && name.size() <= NAME_MAX;
    }
    if (!is_inside || names.empty() || names[0] != top_)
      throw Unusable{
          EIO, "the member " + shell_word(path != nullptr ? path : "") + " points outside " + printable(top_) + "/"};
    names.erase(names.begin());
    return names;
  }

  // Makes any directory that the archive leaves out.
  size_t parent_for(const std::vector<std::string>& names, const char* path) {
    size_t parent = 0;
    for (size_t depth = 0; depth + 1 < names.size(); ++depth) {
      const auto found = by_name_.find({parent, names[depth]});
      parent = found != by_name_.end() ? found->second : add_directory(parent, names[depth]);
      if (!S_ISDIR(members_[parent].type))
        throw Unusable{EIO,
                       "the member " + shell_word(path) + " lies below a link or a file, and so may point outside"};
    }
    return parent;
  }

  size_t place(size_t parent, const std::string& name, mode_t type, int64_t size) {
    if (members_.size() == kMostMembers) throw Unusable{ENOSPC, "it has more than " + counted(kMostMembers, "member")};
    uint8_t tier = 0;
    while (tier < places_.size() && size > 0 && places_[tier].room < size) ++tier;
    if (tier == places_.size()) fail_in_tier(-ENOSPC);
    by_name_[{parent, name}] = members_.size();
    members_.push_back({parent, name, type, 0, places_[tier].prefix + std::to_string(members_.size()), tier});
    return members_.size() - 1;
  }

  size_t add_directory(size_t parent, const std::string& name) {
    const size_t index = place(parent, name, S_IFDIR, 0);
    if (const int error = sys::mkdir(AT_FDCWD, members_[index].path.c_str(), 0755)) fail_in_tier(error);
    return index;
  }

  size_t add_hard_link(size_t parent, const std::string& name, const char* target) {
    const std::vector<std::string> names = components_of(target);
    const auto found = names.empty() ? by_name_.end() : by_name_.find({parent_for(names, target), names.back()});
    if (found == by_name_.end() || S_ISDIR(members_[found->second].type))
      throw Unusable{EIO, "it has a hard link to " + shell_word(target) + ", which is none of its files"};
    const size_t first = members_[found->second].same_as != 0 ? members_[found->second].same_as : found->second;
    const size_t index = place(parent, name, members_[first].type, 0);
    members_[index].path.clear();
    members_[index].same_as = first;
    return index;
  }

  static int64_t room_for(archive_entry* entry) {
    int64_t size = archive_entry_sparse_reset(entry) > 0 ? 0 : archive_entry_size(entry);
    for (la_int64_t start = 0, length = 0; archive_entry_sparse_next(entry, &start, &length) == ARCHIVE_OK;)
      size += std::clamp<int64_t>(length, 0, int64_t{1} << 40);
    return size;
  }

  size_t add(archive_entry* entry) {
    const char* path = archive_entry_pathname(entry);
    const std::vector<std::string> names = components_of(path);
    const size_t parent = parent_for(names, path);
    const std::string name = names.empty() ? "" : names.back();
    const mode_t type = archive_entry_filetype(entry);
    const auto earlier = by_name_.find({parent, name});
    if (earlier != by_name_.end() && !(S_ISDIR(type) && S_ISDIR(members_[earlier->second].type)))
      throw Unusable{EIO, "it has more than one member called " + shell_word(path)};
    if (const char* target = archive_entry_hardlink(entry)) return add_hard_link(parent, name, target);
    const char* link = S_ISLNK(type) ? archive_entry_symlink(entry) : nullptr;
    if (!S_ISDIR(type) && !S_ISREG(type) && link == nullptr)
      throw Unusable{EIO, "the member " + shell_word(path) + " is not a file, a directory or a link"};
    const size_t index = earlier != by_name_.end() ? earlier->second
                         : S_ISDIR(type)           ? add_directory(parent, name)
                                                   : place(parent, name, type, S_ISREG(type) ? room_for(entry) : 0);
    const StagedMember& member = members_[index];
    if (S_ISREG(type)) {
      file_ = Fd{sys::open(AT_FDCWD, member.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
      if (!file_) fail_in_tier(file_.get());
      return index;
    }
    if (const int error = link != nullptr ? sys::status(SYS_symlinkat, link, AT_FDCWD, member.path.c_str()) : 0)
      fail_in_tier(error);
    restore_metadata(entry, member);
    return index;
  }

  void write(const StagedMember& member, std::string_view bytes, off_t offset) {
    constexpr off_t kPage = 4096;
    const auto pages_to = [](off_t end) { return (end + kPage - 1) / kPage; };
    places_[member.tier].room -= (pages_to(offset + static_cast<off_t>(bytes.size())) - pages_to(offset)) * kPage;
    while (!bytes.empty()) {
      const long put = sys::call(SYS_pwrite64, file_.get(), bytes.data(), bytes.size(), offset);
      if (put <= 0) fail_in_tier(put < 0 ? put : -ENOSPC);
      bytes.remove_prefix(put);
      offset += put;
    }
  }

  const std::string& top_;
  std::vector<StagingPlace> places_;
  std::vector<StagedMember>& members_;
  std::map<std::pair<size_t, std::string>, size_t> by_name_;
  Fd file_;
};

}  // namespace

Extraction::~Extraction() {
  for (const StagedMember& member : members) {
    if (!member.path.empty()) sys::unlink(AT_FDCWD, member.path.c_str(), S_ISDIR(member.type) ? AT_REMOVEDIR : 0);
  }
}

void extract(const std::string& archive_path, const std::string& top, std::vector<StagingPlace> places, bool top_only,
             Extraction& result) {
  bool has_top = false;
  try {
    Extractor extractor{top, std::move(places), result.members};
    extractor.make_top();
    has_top = true;
    const Fd file{sys::open(AT_FDCWD, archive_path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    const int error = file ? -sys::fstat(file.get(), result.archive) : -file.get();
    if (error != 0) throw Unusable{error, std::generic_category().message(error)};
    sys::fcntl(file.get(), F_SETFL, 0);
    extractor.read(file.get(), top_only);
  } catch (const Unusable& problem) {
    if (top_only && has_top && problem.error != ENOENT) return;
    result.error = problem.error;
    result.cause = problem.cause;
  }
}

}  // namespace sea::mover
