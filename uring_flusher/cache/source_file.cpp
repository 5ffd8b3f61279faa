#include "uring_flusher/cache/source_file.h"

#include <sys/sendfile.h>

#include "policies/schedule/space_limits.h"

namespace sea::mover {

bool SourceFile::look(view::Ask who) {
  if (view::stat_on_base({AT_FDCWD, path_.c_str()}, status_, who) != 0) return status_ = {}, false;
  is_doubtful_ = has_just_changed(status_);
  return S_ISREG(status_.st_mode);
}

bool SourceFile::open() {
  file_ = Fd{sys::open(AT_FDCWD, path_.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  if (!file_ || sys::fstat(file_.get(), status_) != 0 || !S_ISREG(status_.st_mode)) return false;
  is_doubtful_ = has_just_changed(status_);
  sys::fcntl(file_.get(), F_SETFL, 0);
  const bool may_have_holes = status_.st_blocks * 512 < status_.st_size && status_.st_size > schedule::kSmallFetch;
  return !may_have_holes || sys::seek(file_.get(), 0, SEEK_HOLE) == status_.st_size;
}

bool SourceFile::read_from_cache(FunctionRef<bool(std::string_view)> take) {
  return came_from_cache_ = cache_ != nullptr && cache_->read(key(), take);
}

// The file is opened first, since that renews the status, and the copy must be of the version that the status names.
bool SourceFile::follow_peers() {
  if ((file_ || open()) && may_ask_peers()) followed_ = from_peers_(status_, true);
  return static_cast<bool>(followed_);
}

Fd SourceFile::copy_from_peers() {
  if (followed_) return std::move(followed_);
  return may_ask_peers() ? from_peers_(status_, false) : Fd{};
}

bool SourceFile::read_whole(std::string& contents) {
  const auto from_cache = [&] {
    contents.clear();
    return read_from_cache([&](std::string_view piece) { return contents.append(piece), true; });
  };
  if (from_cache()) return true;
  const NodeCache::Key claimed = key();
  const std::unique_ptr<NodeCache::Draft> draft = claim();
  if (!draft && from_cache()) return true;
  if ((!file_ && !open()) || status_.st_size > claimed.size) return false;
  // One request for all of it. A busy FUSE mount drops the kernel's usual read-ahead, and then reads page by page.
  posix_fadvise(file_.get(), 0, 0, POSIX_FADV_RANDOM);
  // A byte to spare shows whether it has grown.
  contents.resize(status_.st_size + 1);
  const Fd copy = copy_from_peers();
  if (sys::call(SYS_pread64, copy ? copy.get() : file_.get(), contents.data(), contents.size(), 0) != status_.st_size)
    return false;
  contents.pop_back();
  if (draft && key() == claimed &&
      sys::call(SYS_pwrite64, draft->fd(), contents.data(), contents.size(), 0) == claimed.size)
    draft->commit();
  return true;
}

std::unique_ptr<NodeCache::Draft> SourceFile::claim() const {
  return cache_ != nullptr && !is_doubtful_ ? cache_->claim(key()) : nullptr;
}

bool SourceFile::is_unchanged() const {
  struct stat now {};
  return sys::fstat(file_.get(), now) == 0 && NodeCache::Key{path_, now} == key();
}

Warmed warm(NodeCache& cache, const std::string& path) {
  SourceFile source{path, &cache};
  if (!source.look(view::Ask::server)) return {Warmed::unsuitable, 0};
  if (source.is_in_cache()) return {Warmed::was_there, source.status().st_size};
  if (source.is_doubtful()) sys::sleep(source.status().st_ctim.tv_nsec == 0 ? 2 * kSecond : 30 * kMillisecond);
  if (!source.open() || source.is_doubtful()) return {Warmed::unsuitable, 0};
  const int64_t size = source.status().st_size;
  const std::unique_ptr<NodeCache::Draft> draft = source.claim();
  if (!draft) return {source.is_in_cache() ? Warmed::was_there : Warmed::no_room, size};
  off_t done = 0;
  sys::seek(draft->fd(), 0, SEEK_SET);
  while (done < size && sendfile(draft->fd(), source.fd(), &done, size - done) > 0) continue;
  return {done == size && source.is_unchanged() && draft->commit() ? Warmed::stored : Warmed::unsuitable, size};
}

}  // namespace sea::mover
