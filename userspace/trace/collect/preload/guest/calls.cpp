// What each system call means to a trace. Both libc's functions and syscall() come here.
#include "trace/collect/preload/guest/calls.h"

#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include <cstdio>

#include "trace/collect/preload/guest/descriptors.h"
#include "trace/collect/preload/guest/endings.h"
#include "trace/collect/preload/guest/opening.h"
#include "trace/collect/preload/guest/paths.h"
#include "trace/collect/preload/guest/programs.h"

namespace sea::trace::preload {
namespace {

constexpr int kCloseRangeOnExec = 4;

long file_control(Call call, int fd, int command, int argument) {
  if (command == F_DUPFD || command == F_DUPFD_CLOEXEC) return duplicate(call, fd);
  if (command == F_SETLKW || command == F_OFD_SETLKW) return wait_for_lock(call, fd);
  if (command == F_SETFL && (argument & O_APPEND) != 0) distrust_position(fd);
  return call();
}

long list_directory(Call call, int fd) {
  const Outcome outcome = timed(call);
  if (outcome.result > 0) note_path_call(outcome, PathCall::list, {fd, ""});
  return outcome.result;
}

#ifdef __x86_64__
long observe_older_call(long number, const Words& word, Call call) {
  const auto [a, b, c, d, e, f] = word;
  switch (number) {
    case SYS_creat:
      return open_as_given(call, here(a), O_WRONLY | O_CREAT | O_TRUNC);
    case SYS_open:
      return open_as_given(call, here(a), b);
    case SYS_stat:
    case SYS_lstat:
    case SYS_access:
    case SYS_readlink:
      return path_call(call, PathCall::look_up, here(a));
    case SYS_chmod:
    case SYS_chown:
    case SYS_lchown:
    case SYS_utime:
    case SYS_utimes:
    case SYS_mknod:
      return path_call(call, PathCall::alter, here(a));
    case SYS_futimesat:
      return path_call(call, PathCall::alter, at(a, b));
    case SYS_mkdir:
      return path_call(call, PathCall::make_directory, here(a));
    case SYS_rmdir:
      return path_call(call, PathCall::remove_directory, here(a));
    case SYS_unlink:
      return path_call(call, PathCall::remove, here(a));
    case SYS_rename:
      return path_call(call, PathCall::rename, here(a), here(b));
    case SYS_link:
      return path_call(call, PathCall::link, here(a), here(b));
    case SYS_symlink:
      return path_call(call, PathCall::symlink, here(b), here(a));
    case SYS_getdents:
      return list_directory(call, a);
    case SYS_dup2:
      return duplicate(call, a, b);
    case SYS_fork:
      return ++process_state().sharings, call();
    default:
      return call();
  }
}
#else
long observe_older_call(long, const Words&, Call call) { return call(); }
#endif

long observe_path_call(long number, const Words& word, Call call) {
  const auto [a, b, c, d, e, f] = word;
  switch (number) {
    case SYS_openat:
      return open_as_given(call, at(a, b), c);
    case kOpenat2:
      return c.value != 0 ? open_as_given(call, at(a, b), *static_cast<const int*>(c)) : call();
    case SYS_newfstatat:
    case SYS_statx:
    case SYS_faccessat:
    case kFaccessat2:
    case SYS_readlinkat:
      return path_call(call, PathCall::look_up, at(a, b));
    case SYS_statfs:
    case SYS_getxattr:
    case SYS_lgetxattr:
    case SYS_listxattr:
    case SYS_llistxattr:
      return path_call(call, PathCall::look_up, here(a));
    case SYS_chdir:
      return change_directory(call, a);
    case SYS_getdents64:
      return list_directory(call, a);
    case SYS_utimensat:
    case SYS_fchmodat:
    case kFchmodat2:
    case SYS_fchownat:
    case SYS_mknodat:
      return b.value == 0 ? other_call(call, a) : path_call(call, PathCall::alter, at(a, b));
    case SYS_truncate:
    case SYS_setxattr:
    case SYS_lsetxattr:
    case SYS_removexattr:
    case SYS_lremovexattr:
      return path_call(call, PathCall::alter, here(a));
    case SYS_mkdirat:
      return path_call(call, PathCall::make_directory, at(a, b));
    case SYS_unlinkat:
      return path_call(call, (c.value & AT_REMOVEDIR) != 0 ? PathCall::remove_directory : PathCall::remove, at(a, b));
    case SYS_renameat:
      return path_call(call, PathCall::rename, at(a, b), at(c, d));
    case SYS_renameat2:
      return path_call(call, (e.value & RENAME_EXCHANGE) != 0 ? PathCall::exchange : PathCall::rename, at(a, b),
                       at(c, d));
    case SYS_linkat:
      return path_call(call, PathCall::link, at(a, b), at(c, d));
    case SYS_symlinkat:
      return path_call(call, PathCall::symlink, at(b, c), here(a));
    default:
      return observe_older_call(number, word, call);
  }
}

}  // namespace

long observe(long number, const Words& word, Call call) {
  const auto [a, b, c, d, e, f] = word;
  // Allocators map memory while they hold their locks, and before anything else has started.
  if ((number == SYS_mmap && (d.value & MAP_ANONYMOUS) != 0) || !is_tracing()) return call();
  switch (number) {
    case SYS_read:
    case SYS_readv:
      return transfer(call, Way::read, a);
    case SYS_write:
    case SYS_writev:
      return transfer(call, Way::write, a);
    case SYS_pread64:
    case SYS_preadv:
    case SYS_preadv2:
      return transfer(call, Way::read, a, d);
    case SYS_pwrite64:
    case SYS_pwritev:
      return transfer(call, Way::write, a, d);
    case SYS_pwritev2:
      return transfer(call, Way::write, a, (f.value & RWF_APPEND) != 0 ? kAtEnd : d.value);
    case SYS_sendfile:
      return copy(call, b, c, a, nullptr);
    case SYS_splice:
    case SYS_copy_file_range:
      return copy(call, a, b, c, d);
    case SYS_ioctl:
      return control(call, a, b, c);
    case SYS_lseek:
      return seek(call, a);
    case SYS_mmap:
      return map(call, b, c, d, e, f);
    case SYS_close:
      return close_descriptor(call, a);
    case kCloseRange:
      if ((c.value & kCloseRangeOnExec) == 0) settle(a, b);
      return call();
    case SYS_dup:
      return duplicate(call, a);
    case SYS_dup3:
      return duplicate(call, a, b);
    case SYS_fcntl:
      return file_control(call, a, b, c);
    case SYS_flock:
      return (b.value & (LOCK_NB | LOCK_UN)) == 0 ? wait_for_lock(call, a) : call();
    case SYS_ftruncate:
    case SYS_fallocate:
      return resize(call, a);
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_sync_file_range:
    case SYS_fchmod:
    case SYS_fchown:
    case SYS_fsetxattr:
      return other_call(call, a);
    case SYS_clone:
      if ((a.value & CLONE_THREAD) == 0) ++process_state().sharings;
      return call();
    case SYS_exit_group:
      return note_exit(a), call();
    default:
      return observe_path_call(number, word, call);
  }
}

// Both architectures pass variable arguments as they would fixed ones.
SEA_WRAP(long, syscall, (long number, Word a, Word b, Word c, Word d, Word e, Word f)) {
  const auto call = [&] { return call_next<"syscall", long>(number, a, b, c, d, e, f); };
  switch (number) {
    case SYS_futex:
      return call();
    case SYS_execve:
      return execute([&](char* const* complete) { return call_next<"syscall", long>(number, a, b, complete); }, here(a),
                     {b, c});
    case SYS_execveat:
      return execute([&](char* const* complete) { return call_next<"syscall", long>(number, a, b, c, complete, e); },
                     at(a, b), {c, d});
    default:
      return observe(number, {a, b, c, d, e, f}, call);
  }
}

}  // namespace sea::trace::preload
