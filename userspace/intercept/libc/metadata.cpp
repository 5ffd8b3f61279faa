// Modes, owners, times, sizes and extended attributes.
#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"
#include "view/busy_programs.h"
#include "view/operations/attributes.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"

namespace sea::preload {
namespace {

using view::Alteration;
using view::Location;
using ByPath = FunctionRef<long(const char*)>;

// Sends a change to the file that a path or a descriptor names.
Handled alter(At path, int flags, const Alteration& alteration, ByPath by_path, FunctionRef<long()> by_descriptor) {
  if (names_descriptor(path, flags)) {
    view::Table* run = current_run();
    if (run == nullptr) return std::nullopt;
    return view::alter_descriptor(*run, path.dir, alteration, by_path, by_descriptor);
  }
  return route(
      {SYS_fchmodat, path}, follow_for(flags), [&](Location& at) { return view::alter(at, alteration, by_path); },
      [&](At outside) { return by_path(outside.path); });
}

// The same for a question about extended attributes.
Handled query(At path, int flags, const view::AttributeQuery& asked, ByPath by_path,
              FunctionRef<long()> by_descriptor) {
  const auto managed = [&](Location& at) {
    const view::Result result = view::inspect_whole(at, by_path);
    return at.node.in_tier ? view::as_the_base_would(at.table, at.node.entry, asked, result) : result;
  };
  if (!names_descriptor(path, flags))
    return route({SYS_getxattr, path}, follow_for(flags), managed, [&](At outside) { return by_path(outside.path); });
  before_use();
  view::Table* run = current_run();
  const auto entry = run != nullptr ? view::entry_of_descriptor(*run, path.dir) : view::Handle<view::Entry>{};
  if (!entry) return std::nullopt;
  const auto is_update = [&] { return (*run)[(*run)[entry.ref].local].update && (*run)[entry.ref].state.is_flushed(); };
  if (view::is_cache_file(*run, path.dir) || run->read(is_update)) {
    view::BasePath original{*run, entry};
    return original.error() == 0 ? Handled{by_path(original.whole())} : std::nullopt;
  }
  if (!view::placeholder_entry(*run, path.dir)) {
    const view::Result result = view::as_the_base_would(*run, entry, asked, by_descriptor());
    return result == view::kRetry ? (before_use(), by_descriptor()) : result.answer_or(-EIO);
  }
  return route({path.dir, view::kItself.data()}, view::Follow::yes, managed, [&](At) { return by_descriptor(); });
}

bool follows(int flags) { return (flags & AT_SYMLINK_NOFOLLOW) == 0; }
int link_flag(int flags) { return flags & AT_SYMLINK_NOFOLLOW; }

// Microseconds that are out of range must stay so, and not become UTIME_NOW or UTIME_OMIT.
timespec from_timeval(const timeval& time) {
  return {time.tv_sec, time.tv_usec >= 0 && time.tv_usec < 1'000'000 ? time.tv_usec * 1000 : -1};
}

}  // namespace

Handled calls::chmod(At path, mode_t mode, int flags) {
  return alter(
      path, flags, {.sets_mode = true},
      [&](const char* real) -> long {
        struct stat status {};
        if (!follows(flags) && sys::stat(AT_FDCWD, real, status) == 0 && S_ISLNK(status.st_mode)) return -EOPNOTSUPP;
        return sys::chmod(AT_FDCWD, real, mode);
      },
      [&] { return sys::call(SYS_fchmod, path.dir, mode); });
}

Handled calls::chown(At path, uid_t owner, gid_t group, int flags) {
  return alter(
      path, flags, {},
      [&](const char* real) { return sys::call(SYS_fchownat, AT_FDCWD, real, owner, group, link_flag(flags)); },
      [&] { return sys::call(SYS_fchownat, path.dir, "", owner, group, AT_EMPTY_PATH); });
}

Handled calls::set_times(At path, const timespec* times, int flags) {
  return alter(
      path, flags, {.sets_times = true, .times = times},
      [&](const char* real) { return sys::call(SYS_utimensat, AT_FDCWD, real, times, link_flag(flags)); },
      [&] { return sys::call(SYS_utimensat, path.dir, nullptr, times, 0); });
}

Handled calls::set_timevals(At path, const timeval* times, int flags) {
  if (times == nullptr) return calls::set_times(path, nullptr, flags);
  const std::array<timespec, 2> precise{from_timeval(times[0]), from_timeval(times[1])};
  return calls::set_times(path, precise.data(), flags);
}

Handled calls::set_seconds(const char* path, const utimbuf* times) {
  if (times == nullptr) return set_times(here(path), nullptr, 0);
  const std::array<timespec, 2> precise{{{times->actime, 0}, {times->modtime, 0}}};
  return set_times(here(path), precise.data(), 0);
}

Handled calls::truncate(const char* path, off_t size) {
  const auto resize = [&](const char* real) { return sys::call(SYS_truncate, real, size); };
  return route(
      {SYS_truncate, here(path)}, view::Follow::yes,
      [&](Location& at) {
        const bool is_running = at.node.local && view::is_running_program(at, true);
        return is_running ? -ETXTBSY : view::alter(at, {.change = view::Change::truncation}, resize);
      },
      [&](At outside) { return resize(outside.path); });
}

Handled calls::set_attribute(At path, int flags, const char* name, const void* value, size_t size, int how) {
  Alteration alteration{.attribute = name};
  if (name != nullptr && value != nullptr && how == 0) alteration.value = {static_cast<const char*>(value), size};
  return alter(
      path, flags, alteration,
      [&](const char* real) {
        return sys::call(follows(flags) ? SYS_setxattr : SYS_lsetxattr, real, name, value, size, how);
      },
      [&] { return sys::call(SYS_fsetxattr, path.dir, name, value, size, how); });
}

Handled calls::remove_attribute(At path, int flags, const char* name) {
  return alter(
      path, flags, {.attribute = name},
      [&](const char* real) { return sys::call(follows(flags) ? SYS_removexattr : SYS_lremovexattr, real, name); },
      [&] { return sys::call(SYS_fremovexattr, path.dir, name); });
}

Handled calls::get_attribute(At path, int flags, const char* name, void* value, size_t size) {
  return query(
      path, flags, {name, static_cast<char*>(value), size},
      [&](const char* real) {
        return sys::call(follows(flags) ? SYS_getxattr : SYS_lgetxattr, real, name, value, size);
      },
      [&] { return sys::call(SYS_fgetxattr, path.dir, name, value, size); });
}

Handled calls::list_attributes(At path, int flags, char* names, size_t size) {
  return query(
      path, flags, {nullptr, names, size},
      [&](const char* real) { return sys::call(follows(flags) ? SYS_listxattr : SYS_llistxattr, real, names, size); },
      [&] { return sys::call(SYS_flistxattr, path.dir, names, size); });
}

using calls::descriptor;
constexpr int kLink = AT_SYMLINK_NOFOLLOW;
constexpr int kOpenFile = AT_EMPTY_PATH;

SEA_WRAP(int, chmod, (const char* path, mode_t mode)) {
  return or_next<"chmod">(calls::chmod(here(path), mode, 0), path, mode);
}
SEA_WRAP(int, lchmod, (const char* path, mode_t mode)) {
  return or_next<"lchmod">(calls::chmod(here(path), mode, kLink), path, mode);
}
SEA_WRAP(int, fchmod, (int fd, mode_t mode)) {
  return or_next<"fchmod">(calls::chmod(descriptor(fd), mode, kOpenFile), fd, mode);
}
SEA_WRAP(int, fchmodat, (int dir, const char* path, mode_t mode, int flags)) {
  return or_next<"fchmodat">(calls::chmod({dir, path}, mode, flags), dir, path, mode, flags);
}

SEA_WRAP(int, chown, (const char* path, uid_t owner, gid_t group)) {
  return or_next<"chown">(calls::chown(here(path), owner, group, 0), path, owner, group);
}
SEA_WRAP(int, lchown, (const char* path, uid_t owner, gid_t group)) {
  return or_next<"lchown">(calls::chown(here(path), owner, group, kLink), path, owner, group);
}
SEA_WRAP(int, fchown, (int fd, uid_t owner, gid_t group)) {
  return or_next<"fchown">(calls::chown(descriptor(fd), owner, group, kOpenFile), fd, owner, group);
}
SEA_WRAP(int, fchownat, (int dir, const char* path, uid_t owner, gid_t group, int flags)) {
  return or_next<"fchownat">(calls::chown({dir, path}, owner, group, flags), dir, path, owner, group, flags);
}

SEA_WRAP(int, utime, (const char* path, const utimbuf* times)) {
  return or_next<"utime">(calls::set_seconds(path, times), path, times);
}
SEA_WRAP(int, utimes, (const char* path, const timeval* times)) {
  return or_next<"utimes">(calls::set_timevals(here(path), times, 0), path, times);
}
SEA_WRAP(int, lutimes, (const char* path, const timeval* times)) {
  return or_next<"lutimes">(calls::set_timevals(here(path), times, kLink), path, times);
}
SEA_WRAP(int, futimes, (int fd, const timeval* times)) {
  return or_next<"futimes">(calls::set_timevals(descriptor(fd), times, kOpenFile), fd, times);
}
SEA_WRAP(int, futimesat, (int dir, const char* path, const timeval* times)) {
  return or_next<"futimesat">(calls::set_timevals({dir, path}, times, path == nullptr ? kOpenFile : 0), dir, path,
                              times);
}
SEA_WRAP(int, futimens, (int fd, const timespec* times)) {
  return or_next<"futimens">(calls::set_times(descriptor(fd), times, kOpenFile), fd, times);
}
SEA_WRAP(int, utimensat, (int dir, const char* path, const timespec* times, int flags)) {
  return or_next<"utimensat">(calls::set_times({dir, path}, times, flags), dir, path, times, flags);
}

SEA_WRAP(int, truncate, (const char* path, off_t size)) {
  return or_next<"truncate">(calls::truncate(path, size), path, size);
}
SEA_ALIAS(truncate64, truncate);

SEA_WRAP(int, setxattr, (const char* path, const char* name, const void* value, size_t size, int how)) {
  return or_next<"setxattr">(calls::set_attribute(here(path), 0, name, value, size, how), path, name, value, size, how);
}
SEA_WRAP(int, lsetxattr, (const char* path, const char* name, const void* value, size_t size, int how)) {
  return or_next<"lsetxattr">(calls::set_attribute(here(path), kLink, name, value, size, how), path, name, value, size,
                              how);
}
SEA_WRAP(int, fsetxattr, (int fd, const char* name, const void* value, size_t size, int how)) {
  return or_next<"fsetxattr">(calls::set_attribute(descriptor(fd), kOpenFile, name, value, size, how), fd, name, value,
                              size, how);
}

SEA_WRAP(int, removexattr, (const char* path, const char* name)) {
  return or_next<"removexattr">(calls::remove_attribute(here(path), 0, name), path, name);
}
SEA_WRAP(int, lremovexattr, (const char* path, const char* name)) {
  return or_next<"lremovexattr">(calls::remove_attribute(here(path), kLink, name), path, name);
}
SEA_WRAP(int, fremovexattr, (int fd, const char* name)) {
  return or_next<"fremovexattr">(calls::remove_attribute(descriptor(fd), kOpenFile, name), fd, name);
}

SEA_WRAP(ssize_t, getxattr, (const char* path, const char* name, void* value, size_t size)) {
  return or_next<"getxattr", ssize_t>(calls::get_attribute(here(path), 0, name, value, size), path, name, value, size);
}
SEA_WRAP(ssize_t, lgetxattr, (const char* path, const char* name, void* value, size_t size)) {
  return or_next<"lgetxattr", ssize_t>(calls::get_attribute(here(path), kLink, name, value, size), path, name, value,
                                       size);
}
SEA_WRAP(ssize_t, fgetxattr, (int fd, const char* name, void* value, size_t size)) {
  return or_next<"fgetxattr", ssize_t>(calls::get_attribute(descriptor(fd), kOpenFile, name, value, size), fd, name,
                                       value, size);
}

SEA_WRAP(ssize_t, listxattr, (const char* path, char* names, size_t size)) {
  return or_next<"listxattr", ssize_t>(calls::list_attributes(here(path), 0, names, size), path, names, size);
}
SEA_WRAP(ssize_t, llistxattr, (const char* path, char* names, size_t size)) {
  return or_next<"llistxattr", ssize_t>(calls::list_attributes(here(path), kLink, names, size), path, names, size);
}
SEA_WRAP(ssize_t, flistxattr, (int fd, char* names, size_t size)) {
  return or_next<"flistxattr", ssize_t>(calls::list_attributes(descriptor(fd), kOpenFile, names, size), fd, names,
                                        size);
}

}  // namespace sea::preload
