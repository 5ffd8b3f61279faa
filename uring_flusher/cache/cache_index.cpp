#include "uring_flusher/cache/cache_index.h"

#include <sys/file.h>
#include <sys/statfs.h>
#include <xxhash.h>

#include <numeric>

#include "support/backoff.h"
#include "support/files.h"
#include "support/path.h"

namespace sea::mover {
namespace {

constexpr uint64_t kIndexMagic = 0x31767864'6e696373;  // "scindxv1"
constexpr Nanoseconds kDay = 86'400 * kSecond;

int64_t room_for(int64_t size) { return (size + 4095) / 4096 * 4096; }

struct statfs device_of(int fd) {
  struct statfs device {};
  fstatfs(fd, &device);
  return device;
}

}  // namespace

std::string CacheIndex::shard_name(size_t shard) { return std::string{Text<8>{}.number(shard, 16, 2).view()}; }

int64_t CacheIndex::Stored::total() const { return std::accumulate(bytes.begin(), bytes.end(), int64_t{0}); }

CacheIndex::CacheIndex(int directory, int64_t limit)
    : directory_{directory},
      file_{sys::open(directory, "index", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)},
      limit_{limit} {
  update([&](Stored& index) {
    if (limit > 0) index.limit = limit;
    limit_ = index.limit;
    for (size_t shard = 0; shard < kShards && index.total() > index.limit; ++shard)
      sweep(index, shard, INT64_MAX, index.total() - index.limit);
  });
}

bool CacheIndex::update(FunctionRef<void(Stored&)> change) {
  const std::lock_guard threads{mutex_};
  // A run that is stopped while it holds the lock must not hold up the others, entry after entry.
  for (Backoff backoff{kMillisecond / 10, 5 * kMillisecond, 2 * kSecond}; flock(file_.get(), LOCK_EX | LOCK_NB) != 0;) {
    if (errno != EWOULDBLOCK || !backoff.wait()) return file_ = Fd{}, false;
  }
  Stored index{};
  const auto checksum = [&] { return XXH3_64bits(&index, offsetof(Stored, checksum)); };
  sys::call(SYS_pread64, file_.get(), &index, sizeof index, 0);
  if (index.magic != kIndexMagic || index.checksum != checksum()) {
    const struct statfs device = device_of(directory_);
    index = {kIndexMagic, limit_ > 0 ? limit_ : static_cast<int64_t>(device.f_blocks * device.f_bsize / 4)};
    for (size_t shard = 0; shard < kShards; ++shard) sweep(index, shard, 0, 0);
  }
  change(index);
  index.checksum = checksum();
  const bool is_written = sys::call(SYS_pwrite64, file_.get(), &index, sizeof index, 0) == sizeof index;
  flock(file_.get(), LOCK_UN);
  return is_written;
}

int64_t CacheIndex::sweep(Stored& index, size_t shard, Nanoseconds used_before, int64_t wanted) const {
  const std::string name = shard_name(shard);
  int64_t files = 0;
  index.bytes[shard] = 0;
  for (const std::string& entry : list_directory(std::string{descriptor_path(directory_).view()} + '/' + name)) {
    const std::string path = (name + '/').append(entry);
    struct stat status {};
    if (sys::stat(directory_, path.c_str(), status) != 0) continue;
    ++files;
    const bool is_removed =
        wanted > 0 && to_nanoseconds(status.st_mtim) < used_before && sys::unlink(directory_, path.c_str()) == 0;
    is_removed ? wanted -= room_for(status.st_size) : index.bytes[shard] += room_for(status.st_size);
  }
  return files;
}

bool CacheIndex::make_room(Stored& index, int64_t bytes) {
  constexpr int64_t kLooksForEachEntry = 16;
  const Nanoseconds used_before = std::max(std::min(index.unused_before, started_), started_ - kDay);
  const auto short_by = [&] { return index.total() + bytes - index.limit; };
  while (short_by() > 0 && bytes <= index.limit && looks_left_ > 0 && barren_shards_ < kShards) {
    const size_t shard = index.next_shard++ % kShards;
    const int64_t before = index.bytes[shard];
    // More than is needed, so that one reading of a shard serves many entries.
    const int64_t looks = sweep(index, shard, used_before, short_by() + index.limit / static_cast<int64_t>(kShards));
    barren_shards_ = index.bytes[shard] < before ? 0 : barren_shards_ + 1;
    looks_left_ -= looks;
  }
  looks_left_ += kLooksForEachEntry;
  return short_by() <= 0;
}

bool CacheIndex::reserve(size_t shard, int fd, int64_t size) {
  // The device may be a tier's too, or hold other users' work.
  const struct statfs device = device_of(fd);
  if (device.f_blocks > 0 &&
      static_cast<int64_t>((device.f_bavail - std::min(device.f_bavail, device.f_blocks / 20)) * device.f_bsize) < size)
    return false;
  bool has_room = false;
  const bool is_recorded = update([&](Stored& index) {
    // A run that was killed may have left it with some.
    index.bytes[shard] -= std::min(index.bytes[shard], room_for(sys::seek(fd, 0, SEEK_END)));
    has_room = ftruncate(fd, 0) == 0 && make_room(index, room_for(size)) && ftruncate(fd, size) == 0;
    was_full_ |= !has_room && size <= index.limit;
    if (has_room) index.bytes[shard] += room_for(size);
  });
  return has_room && is_recorded;
}

void CacheIndex::remove(size_t shard, const std::string& name) {
  struct stat status {};
  if (sys::stat(directory_, name.c_str(), status) != 0 || sys::unlink(directory_, name.c_str()) != 0 ||
      status.st_size == 0)
    return;
  update([&](Stored& index) { index.bytes[shard] -= std::min(index.bytes[shard], room_for(status.st_size)); });
}

void CacheIndex::end_run() {
  update([&](Stored& index) {
    if (was_full_) index.unused_before = std::max(index.unused_before, started_);
  });
}

// One shard at a time, so that runs can go on meanwhile.
CacheIndex::Totals CacheIndex::sweep_all(Nanoseconds used_before) {
  Totals totals{limit_};
  for (size_t shard = 0; shard < kShards; ++shard) {
    update([&](Stored& index) {
      totals.files += sweep(index, shard, 0, 0);
      totals.bytes += index.bytes[shard];
      if (used_before > 0) sweep(index, shard, used_before, INT64_MAX);
    });
  }
  return totals;
}

CacheIndex::Totals CacheIndex::count() { return sweep_all(0); }

CacheIndex::Totals CacheIndex::clear() { return sweep_all(INT64_MAX); }

}  // namespace sea::mover
