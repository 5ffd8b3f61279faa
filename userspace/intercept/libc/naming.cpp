// Making, removing, linking and renaming.
#include "intercept/libc/calls.h"

#include <cstdio>
#include "view/clients.h"
#include "view/lookup_history.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/operations/names.h"
#include "view/operations/rename.h"
#include "view/pass_through.h"

namespace sea::preload {
namespace {

using view::Follow;

// Whether a program that renames with RENAME_NOREPLACE would leave a name that is taken. mv always tries that first.
bool would_not_clobber() {
  if (std::string_view{program_invocation_short_name} != "mv") return true;
  bool has_option = false;
  view::for_each_line("/proc/self/cmdline", [&](std::string_view words) {
    for (size_t at = 0; at < words.size(); at = std::min(words.find('\0', at), words.size()) + 1) {
      const std::string_view word = before(after(words, at), std::min(words.find('\0', at), words.size()) - at);
      const bool is_short = starts_with(word, "-") && !starts_with(word, "--");
      has_option |= is_short ? word.find_first_of("nbui") != std::string_view::npos
                             : starts_with(word, "--no-c") || starts_with(word, "--u") || starts_with(word, "--b");
    }
    return false;
  });
  return has_option;
}
using view::Location;

// What a two-path call does when neither path is managed.
long both_outside(Location& from, Location& to, FunctionRef<long(At, At)> call) {
  const long result = call(from.for_kernel(), to.for_kernel());
  view::note_outside_change(from.table);
  return result;
}

// The job is moving or removing a base itself, whose path the run can then no longer rely on.
view::Result stop_caching(view::Table& table) {
  const int error = view::ask(table, view::RequestType::stop_caching);
  view::catch_up(table);
  view::settle_working_directory(table);
  return error != 0 ? error : view::kRetry;
}

bool is_running(const view::Table& table) { return table.state().phase != view::Phase::over; }

}  // namespace

Handled calls::mkdir(At path, mode_t mode) {
  return route(
      {SYS_mkdirat, path}, Follow::never, [&](Location& at) { return view::make_directory(at, mode); },
      [&](At outside) -> long { return sys::mkdir(outside.dir, outside.path, mode); });
}

Handled calls::mknod(At path, mode_t mode, dev_t device) {
  const auto make = [&](At real) { return sys::call(SYS_mknodat, real.dir, real.path, mode, device); };
  return route(
      {SYS_mknodat, path}, Follow::never, [&](Location& at) { return view::make_special(at, make); }, make);
}

Handled calls::symlink(const char* target, At path) {
  view::Table* run = current_run();
  if (run == nullptr) return std::nullopt;
  const auto make = [&](Location& at) -> view::Result {
    if (at.managed) return view::make_symlink(at, target);
    const long result = sys::call(SYS_symlinkat, target, at.for_kernel().dir, at.for_kernel().path);
    view::note_outside_change(*run);
    return result;
  };
  return announced({SYS_symlinkat, path, 0, here(target)},
                   [&]() -> Handled { return view::with_location(*run, path, Follow::never, make); });
}

Handled calls::link(At from, At to, int flags) {
  view::Table* run = current_run();
  if (run == nullptr || (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH)) != 0) return std::nullopt;
  view::catch_up(*run);
  const auto open_file = descriptor_path(from.dir);
  if (names_descriptor(from, flags)) {
    from = here(open_file.c_str());
    flags = AT_SYMLINK_FOLLOW;
  }
  const Follow follow = (flags & AT_SYMLINK_FOLLOW) != 0 ? Follow::yes : Follow::no;
  const auto make = [&](Location& source, Location& target) -> view::Result {
    if (source.managed || target.managed) return view::make_link(source, target, flags);
    return both_outside(source, target,
                        [&](At a, At b) { return sys::call(SYS_linkat, a.dir, a.path, b.dir, b.path, flags); });
  };
  return announced({SYS_linkat, from, flags, to},
                   [&]() -> Handled { return view::with_locations(*run, from, follow, to, make); });
}

Handled calls::unlink(At path, int flags) {
  if ((flags & ~AT_REMOVEDIR) != 0) return std::nullopt;
  return route(
      {SYS_unlinkat, path, flags}, Follow::never,
      [&](Location& at) -> view::Result {
        if (flags == 0) return view::remove_file(at);
        if (at.retire_trees()) return view::kRetry;
        if (at.is_mount_point()) return sys::unlink(path.dir, path.path, flags);
        if (!at.holds_a_base() && !at.is_bound()) return view::remove_directory(at);
        const view::Result error = view::check_empty(at);
        return error != 0 ? error : stop_caching(at.table);
      },
      [&](At outside) -> long { return sys::unlink(outside.dir, outside.path, flags); });
}

Handled calls::rename(At from, At to, unsigned flags) {
  view::Table* run = current_run();
  if (run == nullptr) return std::nullopt;
  const auto move = [&](Location& source, Location& target) -> view::Result {
    if (source.retire_trees() || target.retire_trees()) return view::kRetry;
    if (is_running(*run) && source.holds_a_base() && !target.managed) return stop_caching(*run);
    if (source.is_mount_point() || target.is_mount_point())
      return sys::rename(from.dir, from.path, to.dir, to.path, flags);
    if (source.managed && source.holds_a_base()) return -EINVAL;
    // A container knows its binds by their paths.
    if (!source.read_only && (source.is_bound() || target.is_bound())) return stop_caching(*run);
    if (target.managed && target.holds_a_base() && flags == 0) {
      const view::Result error = source.managed ? -ENOTEMPTY : view::check_empty(target);
      return error != 0 ? error : stop_caching(*run);
    }
    if (target.managed && flags == RENAME_NOREPLACE && would_not_clobber()) view::note_miss(*run, target.name());
    if (source.managed || target.managed) return view::rename(source, target, flags);
    return both_outside(source, target,
                        [&](At a, At b) -> long { return sys::rename(a.dir, a.path, b.dir, b.path, flags); });
  };
  return announced({SYS_renameat2, from, static_cast<int>(flags), to},
                   [&]() -> Handled { return view::with_locations(*run, from, Follow::never, to, move); });
}

SEA_WRAP(int, mkdir, (const char* path, mode_t mode)) {
  return or_next<"mkdir">(calls::mkdir(here(path), mode), path, mode);
}
SEA_WRAP(int, mkdirat, (int dir, const char* path, mode_t mode)) {
  return or_next<"mkdirat">(calls::mkdir({dir, path}, mode), dir, path, mode);
}

SEA_WRAP(int, mknodat, (int dir, const char* path, mode_t mode, dev_t device)) {
  const Handled result = calls::mknod({dir, path}, mode, device);
  // Before glibc 2.33 there is no next definition of this name, and since then none of the next.
  return static_cast<int>(answer(result ? *result : sys::call(SYS_mknodat, dir, path, mode, device)));
}
SEA_WRAP(int, __xmknodat, (int, int dir, const char* path, mode_t mode, const dev_t* device)) {
  return sea_wrap_mknodat(dir, path, mode, *device);
}
SEA_WRAP(int, mknod, (const char* path, mode_t mode, dev_t device)) {
  return sea_wrap_mknodat(AT_FDCWD, path, mode, device);
}
SEA_WRAP(int, __xmknod, (int, const char* path, mode_t mode, const dev_t* device)) {
  return sea_wrap_mknodat(AT_FDCWD, path, mode, *device);
}
SEA_WRAP(int, mkfifo, (const char* path, mode_t mode)) {
  return or_next<"mkfifo">(calls::mknod(here(path), mode | S_IFIFO, 0), path, mode);
}
SEA_WRAP(int, mkfifoat, (int dir, const char* path, mode_t mode)) {
  return or_next<"mkfifoat">(calls::mknod({dir, path}, mode | S_IFIFO, 0), dir, path, mode);
}

SEA_WRAP(int, symlink, (const char* target, const char* path)) {
  return or_next<"symlink">(calls::symlink(target, here(path)), target, path);
}
SEA_WRAP(int, symlinkat, (const char* target, int dir, const char* path)) {
  return or_next<"symlinkat">(calls::symlink(target, {dir, path}), target, dir, path);
}
SEA_WRAP(int, link, (const char* from, const char* to)) {
  return or_next<"link">(calls::link(here(from), here(to), 0), from, to);
}
SEA_WRAP(int, linkat, (int from_dir, const char* from, int to_dir, const char* to, int flags)) {
  return or_next<"linkat">(calls::link({from_dir, from}, {to_dir, to}, flags), from_dir, from, to_dir, to, flags);
}

SEA_WRAP(int, unlink, (const char* path)) { return or_next<"unlink">(calls::unlink(here(path), 0), path); }
SEA_WRAP(int, unlinkat, (int dir, const char* path, int flags)) {
  return or_next<"unlinkat">(calls::unlink({dir, path}, flags), dir, path, flags);
}
SEA_WRAP(int, rmdir, (const char* path)) { return or_next<"rmdir">(calls::unlink(here(path), AT_REMOVEDIR), path); }

SEA_WRAP(int, rename, (const char* from, const char* to)) {
  return or_next<"rename">(calls::rename(here(from), here(to), 0), from, to);
}
SEA_WRAP(int, renameat, (int from_dir, const char* from, int to_dir, const char* to)) {
  return or_next<"renameat">(calls::rename({from_dir, from}, {to_dir, to}, 0), from_dir, from, to_dir, to);
}
SEA_WRAP(int, renameat2, (int from_dir, const char* from, int to_dir, const char* to, unsigned flags)) {
  return or_next<"renameat2">(calls::rename({from_dir, from}, {to_dir, to}, flags), from_dir, from, to_dir, to, flags);
}

}  // namespace sea::preload
