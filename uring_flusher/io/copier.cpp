#include "uring_flusher/io/copier.h"

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <optional>

#include "view/resolve/default_acl.h"

namespace sea::mover {
namespace {

constexpr off_t kChunk = 1 << 20;
constexpr uint32_t kSmallChunk = 64 << 10;
constexpr size_t kLargeBuffers = 24;
constexpr size_t kLanes = 4;  // chunks of one file in flight
// Bounds the dirty pages that count against the job's memory, and how long any one sync can take.
constexpr off_t kSyncEvery = 64 << 20;

std::vector<std::string> attribute_names(const char* path) {
  std::string list(std::max(sys::call(SYS_listxattr, path, nullptr, 0), 0L), '\0');
  if (!list.empty()) list.resize(std::max(sys::call(SYS_listxattr, path, list.data(), list.size()), 0L));
  std::vector<std::string> names;
  for (size_t at = 0; at < list.size(); at += strlen(&list[at]) + 1) {
    const std::string_view name = &list[at];
    // Others, such as a security label, belong to the file system that the file is on.
    if (name.starts_with("user.") || name == view::kAccessAcl || name == view::kDefaultAcl) names.emplace_back(name);
  }
  return names;
}

// Nothing if there was nothing to do.
std::optional<StepResult> apply_attributes(const Metadata& wanted, const char* path, ApplyOptions options,
                                           mode_t mode_now) {
  std::vector<std::string> unwanted =
      options.has_attributes || options.may_have_acl ? attribute_names(path) : std::vector<std::string>{};
  for (const auto& attribute : wanted.attributes) std::erase(unwanted, attribute.first);
  if (unwanted.empty() && wanted.attributes.empty()) return {};
  if ((mode_now & S_IWUSR) == 0) sys::chmod(AT_FDCWD, path, (mode_now & 07777) | S_IWUSR);
  for (const std::string& name : unwanted) {
    const long result = sys::call(SYS_removexattr, path, name.c_str());
    if (result < 0 && result != -ENODATA) return StepResult{result, "remove an attribute of"};
  }
  for (const auto& [name, value] : wanted.attributes) {
    const long result = sys::call(SYS_setxattr, path, name.c_str(), value.data(), value.size(), 0);
    if (result < 0) return StepResult{result, "set an attribute of"};
  }
  return StepResult{};
}

// Some file systems have no modes or times to set, and the job's own calls would have been refused or ignored.
bool is_fatal(long result) { return result < 0 && result != -EPERM && result != -EOPNOTSUPP && result != -ENOSYS; }

}  // namespace

Task<StepResult> write_whole(Loop& loop, int fd, std::string& bytes, off_t offset) {
  for (size_t sent = 0; sent < bytes.size();) {
    const long put =
        co_await loop.write(fd, &bytes[sent], static_cast<uint32_t>(bytes.size() - sent), offset + sent, false);
    if (put <= 0) co_return StepResult{put < 0 ? put : -ENOSPC, "write"};
    sent += put;
  }
  co_return StepResult{};
}

long cause_of_lost_write(int fd, off_t size) {
  constexpr size_t kBlock = 4096;
  alignas(kBlock) static constexpr std::array<char, kBlock> kZeros{};
  const Fd direct{sys::open(AT_FDCWD, descriptor_path(fd).c_str(), O_WRONLY | O_DIRECT | O_CLOEXEC)};
  const long result = sys::call(SYS_pwrite64, direct.get(), kZeros.data(), kBlock, (size / kBlock + 1) * kBlock);
  return result == -EDQUOT || result == -ENOSPC || result == -ESTALE || result == -EFBIG ? result : -EIO;
}

struct Copier::Transfer {
  int from;
  int to;
  off_t size;
  FunctionRef<bool()> wanted;
  Fingerprints* prints;
  off_t next = 0;
  off_t data_end = 0;
  off_t written_end = 0;
  off_t unsynced = 0;
  StepResult failure;

  // The next stretch of data, or an empty one at the end.
  std::pair<off_t, uint32_t> take_chunk() {
    if (next >= data_end && next < size) {
      const long data = sys::seek(from, next, SEEK_DATA);
      const long hole = data >= 0 ? sys::seek(from, data, SEEK_HOLE) : size;
      next = data >= 0 ? data : data == -ENXIO ? size : next;
      data_end = hole >= 0 ? std::min<off_t>(hole, size) : size;
    }
    const off_t start = next;
    next = std::max(start, std::min(data_end, start + kChunk));
    return {start, static_cast<uint32_t>(next - start)};
  }
};

Copier::Copier(Loop& loop, Source source) : loop_{loop}, source_{source}, large_buffers_{loop, kLargeBuffers} {}

Task<StepResult> Copier::copy_chunk(Transfer& transfer, off_t offset, uint32_t size) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(size);
  for (uint32_t done = 0; done < size;) {
    const long got =
        co_await loop_.read(transfer.from, buffer.get(), size - done, offset + done, source_ == Source::tier);
    if (got < 0) co_return StepResult{got, "read"};
    // The job says that it is truncating before it does, so bytes that are still wanted are of the same version.
    if (got == 0 || !transfer.wanted()) co_return StepResult::superseded();
    if (transfer.prints != nullptr) transfer.prints->add(offset + done, {buffer.get(), static_cast<size_t>(got)});
    for (long sent = 0; sent < got;) {
      const long put = co_await loop_.write(transfer.to, buffer.get() + sent, static_cast<uint32_t>(got - sent),
                                            offset + done + sent, source_ == Source::base);
      if (put <= 0) co_return StepResult{put < 0 ? put : -ENOSPC, "write"};
      sent += put;
    }
    done += static_cast<uint32_t>(got);
    bytes_copied_ += got;
    transfer.written_end = std::max<off_t>(transfer.written_end, offset + done);
  }
  if (source_ == Source::base || (transfer.unsynced += size) < kSyncEvery) co_return StepResult{};
  transfer.unsynced = 0;
  const long synced = co_await loop_.sync(transfer.to);
  co_return StepResult{excuse_unsupported_sync(synced), "sync"};
}

Task<> Copier::copy_chunks(Transfer& transfer) {
  while (!transfer.failure.failed()) {
    const std::pair<off_t, uint32_t> chunk = transfer.take_chunk();
    if (chunk.second == 0) break;
    std::optional<KeyedSemaphore::Permit> buffer;
    if (chunk.second > kSmallChunk) {
      KeyedSemaphore::Permit pass = co_await large_buffers_.enter();
      buffer.emplace(std::move(pass));
      while (yields_ > 0) co_await loop_.sleep(kMillisecond);
    }
    StepResult step = StepResult::superseded();
    if (transfer.wanted()) step = co_await copy_chunk(transfer, chunk.first, chunk.second);
    if (step.failed()) transfer.failure = step;
  }
  co_return {};
}

Task<StepResult> Copier::copy(int from, int to, off_t size, FunctionRef<bool()> wanted, Options options) {
  Transfer transfer{from, to, size, wanted, options.prints, options.start};
  if (source_ == Source::base) transfer.data_end = size;  // asking for its holes would block
  const size_t lanes = size <= kChunk || options.start > 0 ? 1 : source_ == Source::base ? 2 * kLanes : kLanes;
  auto lane = [&](size_t) { return copy_chunks(transfer); };
  co_await in_parallel(lanes, lanes, lane);
  if (transfer.failure.failed() || transfer.written_end == size) co_return transfer.failure;
  // It ends in a hole, unless it has been truncated.
  if (sys::seek(from, 0, SEEK_END) < size) co_return StepResult::superseded();
  const long extended = co_await loop_.call("extend", [&] { return sys::call(SYS_ftruncate, to, size); });
  co_return StepResult{extended, "extend"};
}

Metadata Metadata::read(int fd) {
  if (sys::call(SYS_flistxattr, fd, nullptr, 0) > 0) return read(descriptor_path(fd).c_str());
  Metadata metadata;
  sys::fstat(fd, metadata.status);
  return metadata;
}

Metadata Metadata::read(const char* path) {
  Metadata metadata;
  sys::stat(AT_FDCWD, path, metadata.status, 0);
  for (std::string& name : attribute_names(path)) {
    std::string value(std::max(sys::call(SYS_getxattr, path, name.c_str(), nullptr, 0), 0L), '\0');
    const long size = sys::call(SYS_getxattr, path, name.c_str(), value.data(), value.size());
    if (size >= 0) metadata.attributes.emplace_back(std::move(name), value.substr(0, size));
  }
  // An ACL sets the mode, which may then forbid setting the others.
  std::stable_partition(metadata.attributes.begin(), metadata.attributes.end(),
                        [](const auto& attribute) { return attribute.first.starts_with("user."); });
  return metadata;
}

StepResult apply_metadata(const Metadata& wanted, int fd, ApplyOptions options, struct stat& status) {
  const auto path = descriptor_path(fd);  // works for O_PATH too
  const struct stat& source = wanted.status;
  // First, because a network file system sends its cached writes now, and would then set the time itself.
  const std::array<timespec, 2> times{source.st_atim, source.st_mtim};
  const long timed = options.times ? sys::call(SYS_utimensat, AT_FDCWD, path.c_str(), times.data(), 0) : 0;
  if (is_fatal(timed)) return {timed, "write"};
  if (const int error = sys::fstat(fd, status)) return {error, "stat"};

  // Only what the job chose is passed on: the base may map this user to another.
  const bool new_owner = source.st_uid != status.st_uid && source.st_uid != geteuid();
  const bool new_group = source.st_gid != status.st_gid;
  if (new_owner || new_group) {
    const long result = sys::call(SYS_fchownat, fd, "", new_owner ? source.st_uid : -1, source.st_gid, AT_EMPTY_PATH);
    if (is_fatal(result) && result != -EINVAL) return {result, "set the owner of"};
  }
  const std::optional<StepResult> attributes = apply_attributes(wanted, path.c_str(), options, status.st_mode);
  if (attributes && attributes->failed()) return *attributes;
  if (!new_owner && !new_group && !attributes && status.st_mode == source.st_mode) return {};
  const long result = sys::chmod(AT_FDCWD, path.c_str(), source.st_mode & 07777);
  if (is_fatal(result)) return {result, "set the mode of"};
  return {sys::fstat(fd, status), "stat"};
}

}  // namespace sea::mover
