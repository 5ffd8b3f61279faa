// open and its spellings.
#include <cstdarg>

#include "intercept/libc/calls.h"
#include "view/busy_programs.h"
#include "view/operations/open.h"

namespace sea::preload {
namespace {

bool takes_mode(int flags) { return (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE; }

bool writes_to_old_file(int flags) {
  return (flags & (O_WRONLY | O_RDWR | O_TRUNC)) != 0 && (flags & (O_PATH | O_DIRECTORY)) == 0 &&
         (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
}

}  // namespace

view::Result calls::open_managed(view::Location& at, int flags, mode_t mode) {
  if (writes_to_old_file(flags) && view::is_running_program(at, (flags & O_TRUNC) != 0)) return -ETXTBSY;
  return view::open(at, flags, mode);
}

Handled calls::open(At path, int flags, mode_t mode) {
  const Handled opened = route(
      {SYS_openat, path, flags}, view::follow_for_open(flags),
      [&](view::Location& at) { return open_managed(at, flags, mode); },
      [&](At outside) -> long { return sys::open(outside.dir, outside.path, flags, mode); });
  const bool is_running = !opened && writes_to_old_file(flags) && path.path != nullptr && in_run() &&
                          view::is_loaded_program(*current_run(), path);
  return is_running ? -ETXTBSY : opened;
}

SEA_WRAP(int, open, (const char* path, int flags, ...)) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const Handled result = calls::open(here(path), flags, mode);
  return result ? static_cast<int>(answer(*result)) : next<"open", int(const char*, int, ...)>()(path, flags, mode);
}
SEA_ALIAS(open64, open);
SEA_ALIAS(__open, open);
SEA_ALIAS(__open64, open);

SEA_WRAP(int, openat, (int dir, const char* path, int flags, ...)) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  const Handled result = calls::open({dir, path}, flags, mode);
  return result ? static_cast<int>(answer(*result))
                : next<"openat", int(int, const char*, int, ...)>()(dir, path, flags, mode);
}
SEA_ALIAS(openat64, openat);

SEA_WRAP(int, creat, (const char* path, mode_t mode)) {
  return or_next<"creat">(calls::open(here(path), O_WRONLY | O_CREAT | O_TRUNC, mode), path, mode);
}
SEA_ALIAS(creat64, creat);

// The fortified spellings are for calls without a mode. If one was needed, libc's own reports the bug.
SEA_WRAP(int, __open_2, (const char* path, int flags)) {
  return or_next<"__open_2">(takes_mode(flags) ? std::nullopt : calls::open(here(path), flags, 0), path, flags);
}
SEA_ALIAS(__open64_2, __open_2);

SEA_WRAP(int, __openat_2, (int dir, const char* path, int flags)) {
  return or_next<"__openat_2">(takes_mode(flags) ? std::nullopt : calls::open({dir, path}, flags, 0), dir, path, flags);
}
SEA_ALIAS(__openat64_2, __openat_2);

}  // namespace sea::preload
