// Calls whose work on a path is beyond the view's reach. The base is made ready, and they go there unchanged.
#include <unistd.h>

#include <cstdio>

#include "intercept/libc/calls.h"
#include "view/operations/attributes.h"
#include "view/pass_through.h"

namespace sea::preload {
namespace {

void flush_and_evict(const char* path) {
  if (view::Table* run = current_run())
    view::flush_for_kernel(*run, path, view::Follow::yes, view::KernelAccess::to_write);
}

template <Symbol Name, class Result, class... Args>
Result on_base(const char* path, Args... args) {
  flush_and_evict(path);
  if (needs_kernel_path(path)) return next_on_base<Name, Result>(path, args...);
  return next<Name, Result(const char*, Args...)>()(path, args...);
}

// After these, the process's paths or permissions are no longer those of the run.
template <Symbol Name, class... Args>
int leaving(Args... args) {
  leave_run(Name.text);
  return call_next<Name>(args...);
}

template <Symbol Name, class... Args>
int changing_user(uid_t effective, Args... args) {
  calls::before_changing_user(effective, Name.text);
  return call_next<Name>(args...);
}

}  // namespace

SEA_WRAP(FILE*, setmntent, (const char* path, const char* mode)) { return on_base<"setmntent", FILE*>(path, mode); }
SEA_ALIAS(__setmntent, setmntent);
SEA_WRAP(int, utmpname, (const char* path)) { return on_base<"utmpname", int>(path); }
SEA_ALIAS(utmpxname, utmpname);
SEA_WRAP(void, updwtmp, (const char* path, const void* record)) { on_base<"updwtmp", void>(path, record); }
SEA_ALIAS(updwtmpx, updwtmp);
SEA_WRAP(int, swapon, (const char* path, int flags)) { return on_base<"swapon", int>(path, flags); }
SEA_WRAP(int, acct, (const char* path)) { return on_base<"acct", int>(path); }

SEA_WRAP(char*, bindtextdomain, (const char* domain, const char* directory)) {
  flush_and_evict(directory);
  return next<"bindtextdomain", char*(const char*, const char*)>()(domain, directory);
}

SEA_WRAP(int, name_to_handle_at, (int dir, const char* path, void* handle, int* mount_id, int flags)) {
  const auto name = [&](At real) {
    return sys::call(SYS_name_to_handle_at, real.dir, real.path, handle, mount_id, flags);
  };
  // A handle is for life, and a tier's would not be. Callers know that not every file system has them.
  const Handled result = route(
      {dir, path}, (flags & AT_SYMLINK_FOLLOW) != 0 ? view::Follow::yes : view::Follow::no,
      [&](view::Location& at) { return at.node.in_tier ? -EOPNOTSUPP : view::inspect(at, name); }, name);
  return or_next<"name_to_handle_at">(result, dir, path, handle, mount_id, flags);
}

SEA_WRAP(int, chroot, (const char* path)) { return leaving<"chroot">(path); }
SEA_WRAP(int, pivot_root, (const char* root, const char* old)) { return leaving<"pivot_root">(root, old); }
SEA_WRAP(int, mount,
         (const char* source, const char* target, const char* type, unsigned long flags, const void* data)) {
  return leaving<"mount">(source, target, type, flags, data);
}
SEA_WRAP(int, open_tree, (int dir, const char* path, unsigned flags)) { return leaving<"open_tree">(dir, path, flags); }
SEA_WRAP(int, move_mount, (int from_dir, const char* from, int to_dir, const char* to, unsigned flags)) {
  return leaving<"move_mount">(from_dir, from, to_dir, to, flags);
}

SEA_WRAP(int, setuid, (uid_t user)) { return changing_user<"setuid">(user, user); }
SEA_WRAP(int, seteuid, (uid_t user)) { return changing_user<"seteuid">(user, user); }
SEA_WRAP(int, setreuid, (uid_t real, uid_t effective)) { return changing_user<"setreuid">(effective, real, effective); }
SEA_WRAP(int, setresuid, (uid_t real, uid_t effective, uid_t saved)) {
  return changing_user<"setresuid">(effective, real, effective, saved);
}

}  // namespace sea::preload
