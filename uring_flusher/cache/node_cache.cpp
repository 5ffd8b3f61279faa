#include "uring_flusher/cache/node_cache.h"

#include <sys/file.h>
#include <xxhash.h>

#include "support/backoff.h"
#include "support/text.h"

namespace sea::mover {
namespace {

constexpr uint64_t kEntryMagic = 0x31766568'63616373;  // "scachev1"
constexpr size_t kPiece = 1 << 20;

// It follows the file's bytes.
struct Trailer {
  uint64_t magic;
  std::array<uint64_t, 2> version;
  uint64_t checksum;
};

std::string draft_of(const NodeCache::Key& key) { return key.name + ".part"; }

Fd open_private_directory(const std::string& place) {
  const std::string path = NodeCache::directory_in(place);
  const int made = sys::mkdir(AT_FDCWD, path.c_str(), 0700);
  Fd directory{made != 0 && made != -EEXIST
                   ? made
                   : sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)};
  if (!directory)
    throw Refusal{IoError{-directory.get(), "use the cache", path}.message() + "; name another with --cache"};
  if (made == 0) sys::call(SYS_fchmod, directory.get(), 0700);  // whatever the umask, or a default ACL
  struct stat status {};
  if (sys::fstat(directory.get(), status) != 0 || status.st_uid != geteuid() || (status.st_mode & 077) != 0)
    throw Refusal{
        "the cache " + printable(path) +
        " is not yours alone, so others could read it or plant files in it; remove it, or name another with --cache"};
  return directory;
}

// Gives the checksum of a file's first `size` bytes, unless they cannot all be read or `take` declines one.
std::optional<uint64_t> read_pieces(int fd, int64_t size, FunctionRef<bool(std::string_view)> take) {
  const size_t room = std::min<size_t>(size, kPiece);
  const auto buffer = std::make_unique_for_overwrite<char[]>(room);
  uint64_t checksum = 0;
  for (int64_t done = 0; done < size; done += kPiece) {
    const std::string_view piece{buffer.get(), std::min<size_t>(room, size - done)};
    if (sys::call(SYS_pread64, fd, buffer.get(), piece.size(), done) != std::ssize(piece) || !take(piece)) return {};
    checksum = XXH3_64bits_withSeed(piece.data(), piece.size(), checksum);
  }
  return checksum;
}

}  // namespace

bool has_just_changed(const struct stat& status) {
  constexpr Nanoseconds kClockTick = 10 * kMillisecond;
  // Nobody can choose a ctime, so a round one is the file system's doing.
  const Nanoseconds tick = status.st_ctim.tv_nsec == 0 ? kSecond : kClockTick;
  return sys::file_time() - to_nanoseconds(status.st_ctim) < 2 * tick;
}

NodeCache::Key::Key(std::string_view path, const struct stat& status) : size{status.st_size} {
  const XXH128_hash_t place = XXH3_128bits(path.data(), path.size());
  shard = place.high64 % CacheIndex::kShards;
  name = CacheIndex::shard_name(shard).append(
      Text<40>{"/"}.number(place.high64, 16, 16).number(place.low64, 16, 16).view());
  // The device is left out, since it changes from one mount to the next.
  const std::array<int64_t, 6> facts{
      static_cast<int64_t>(status.st_ino), status.st_size, to_nanoseconds(status.st_mtim),
      to_nanoseconds(status.st_ctim),      status.st_mode, status.st_uid};
  const XXH128_hash_t hash = XXH3_128bits_withSeed(facts.data(), sizeof facts, place.low64);
  version = {hash.low64, hash.high64};
}

NodeCache::NodeCache(const std::string& place, int64_t size)
    : directory_{open_private_directory(place)}, index_{directory_.get(), size} {}

std::string NodeCache::directory_in(const std::string& place) {
  return place + "/sea-cache-" + std::to_string(geteuid());
}

Fd NodeCache::open_entry(const Key& key, uint64_t& checksum) const {
  Fd file{sys::open(directory_.get(), key.name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  Trailer trailer{};
  const bool is_it = file && sys::call(SYS_pread64, file.get(), &trailer, sizeof trailer, key.size) == sizeof trailer &&
                     trailer.magic == kEntryMagic && trailer.version == key.version;
  checksum = trailer.checksum;
  return is_it ? std::move(file) : Fd{};
}

bool NodeCache::has(const Key& key) const {
  uint64_t checksum = 0;
  return static_cast<bool>(open_entry(key, checksum));
}

bool NodeCache::read(const Key& key, FunctionRef<bool(std::string_view)> take) {
  uint64_t expected = 0;
  const Fd file = open_entry(key, expected);
  if (!file) return false;
  sys::call(SYS_utimensat, file.get(), nullptr, nullptr, 0);  // its time is that of its last use
  bool is_wanted = true;
  if (read_pieces(file.get(), key.size, [&](std::string_view piece) { return is_wanted = take(piece); }) == expected)
    return true;
  if (is_wanted) index_.remove(key.shard, key.name);
  return false;
}

Fd NodeCache::lock_draft(const Key& key) const {
  constexpr int64_t kSlowestBytesASecond = 10 << 20;
  const std::string name = draft_of(key);
  for (Backoff backoff{kMillisecond / 2, 20 * kMillisecond, (2 + key.size / kSlowestBytesASecond) * kSecond};
       !has(key);) {
    const auto open = [&] {
      return Fd{sys::open(directory_.get(), name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
    };
    Fd file = open();
    if (file.get() == -ENOENT && (sys::mkdir(directory_.get(), CacheIndex::shard_name(key.shard).c_str(), 0700), true))
      file = open();
    if (!file) break;
    struct stat held {};
    struct stat named {};
    // Its last holder may have renamed or removed it since it was opened.
    if (flock(file.get(), LOCK_EX | LOCK_NB) == 0 && sys::fstat(file.get(), held) == 0 &&
        sys::stat(directory_.get(), name.c_str(), named) == 0 && held.st_ino == named.st_ino)
      return file;
    if (!backoff.wait()) break;
  }
  return Fd{};
}

std::unique_ptr<NodeCache::Draft> NodeCache::claim(const Key& key) {
  Fd file = lock_draft(key);
  if (!file) return nullptr;
  auto draft = std::make_unique<Draft>(*this, key, std::move(file));
  if (has(key)) return nullptr;
  index_.remove(key.shard, key.name);  // an older version
  return index_.reserve(key.shard, draft->fd(), key.size + static_cast<int64_t>(sizeof(Trailer))) ? std::move(draft)
                                                                                                  : nullptr;
}

NodeCache::Draft::~Draft() {
  if (file_) cache_.index_.remove(key_.shard, draft_of(key_));
}

bool NodeCache::Draft::commit() {
  const std::optional<uint64_t> checksum = read_pieces(fd(), key_.size, [](std::string_view) { return true; });
  const Trailer trailer{kEntryMagic, key_.version, checksum.value_or(0)};
  const int directory = cache_.directory_.get();
  if (!checksum || sys::call(SYS_pwrite64, fd(), &trailer, sizeof trailer, key_.size) != sizeof trailer ||
      renameat(directory, draft_of(key_).c_str(), directory, key_.name.c_str()) != 0)
    return false;
  file_ = Fd{};
  return true;
}

}  // namespace sea::mover
