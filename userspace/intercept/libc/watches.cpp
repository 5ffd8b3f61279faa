// inotify, fanotify and F_NOTIFY.
#include "view/watches.h"
#include "intercept/libc/calls.h"
#include "view/operations/attributes.h"
#include "view/pass_through.h"

namespace sea::preload {

Handled calls::watch(int fd, const char* path, uint32_t mask) {
  constexpr uint32_t kDontFollow = 0x02000000;
  const auto add = [&](const char* real) { return sys::call(SYS_inotify_add_watch, fd, real, mask); };
  return route(
      here(path), (mask & kDontFollow) != 0 ? view::Follow::no : view::Follow::yes,
      [&](view::Location& at) { return view::watch(at, view::Watch::held, add); },
      [&](At outside) { return add(outside.path); });
}

Handled calls::mark(int fd, unsigned flags, uint64_t mask, At path) {
  constexpr unsigned kAdd = 0x01;
  constexpr unsigned kDontFollow = 0x04;
  constexpr unsigned kFlush = 0x80;
  constexpr unsigned kMountOrFileSystem = 0x110;
  view::Table* run = current_run();
  if (run == nullptr || (flags & kFlush) != 0) return std::nullopt;
  const auto apply = [&](At real) { return sys::call(SYS_fanotify_mark, fd, flags, mask, real.dir, real.path); };
  const bool adds = (flags & kAdd) != 0;
  const bool adds_everything = adds && (flags & kMountOrFileSystem) != 0;
  if (path.path == nullptr && !adds_everything) {
    const int error = adds ? view::watch_descriptor(*run, path.dir, view::Watch::held) : 0;
    return error != 0 ? error : apply(path);
  }
  const auto managed = [&](view::Location& at) -> view::Result {
    if (adds_everything && !view::is_unintercepted(*run)) {
      const int error = view::begin_pass_through(*run, "a watcher of a whole file system");
      return error != 0 ? error : view::kRetry;
    }
    const auto by_path = [&](const char* real) { return apply(here(real)); };
    return adds && !adds_everything ? view::watch(at, view::Watch::held, by_path) : view::inspect_whole(at, by_path);
  };
  return route(path.path != nullptr ? path : At{path.dir, view::kItself.data()},
               (flags & kDontFollow) != 0 ? view::Follow::no : view::Follow::yes, managed, apply);
}

Handled calls::notify(int fd, long events) {
  view::Table* run = current_run();
  struct stat status {};
  // With no events it ends the watch.
  if (run == nullptr || fd < 0 || (events & ~long{DN_MULTISHOT}) == 0 || sys::fstat(fd, status) != 0 ||
      !S_ISDIR(status.st_mode))
    return std::nullopt;
  const int signal = sys::fcntl(fd, F_GETSIG);
  if (const int error = view::watch_descriptor(*run, fd, view::Watch::lasting)) return error;
  if (signal > 0) sys::fcntl(fd, F_SETSIG, signal);  // it was set on the placeholder
  return sys::fcntl(fd, F_NOTIFY, events);
}

SEA_WRAP(int, inotify_add_watch, (int fd, const char* path, uint32_t mask)) {
  return or_next<"inotify_add_watch">(calls::watch(fd, path, mask), fd, path, mask);
}

SEA_WRAP(int, fanotify_mark, (int fd, unsigned flags, uint64_t mask, int dir, const char* path)) {
  return or_next<"fanotify_mark">(calls::mark(fd, flags, mask, {dir, path}), fd, flags, mask, dir, path);
}

}  // namespace sea::preload
