// syscall(), by which programs reach the calls that their libc had no function for.
#include <cstdarg>

#include "intercept/libc/calls.h"
#include "intercept/libc/growth.h"

namespace sea::preload {
namespace {

Handled open_with_structure(At path, const uint64_t* how, size_t size) {
  if (how == nullptr || size < 3 * sizeof *how) return std::nullopt;
  if (how[2] == 0) return calls::open(path, static_cast<int>(how[0]), static_cast<mode_t>(how[1]));
  // The view cannot restrict how a path is followed, and every caller has a fallback for kernels that cannot.
  return route(
      path, view::Follow::yes, [](view::Location&) -> long { return -ENOSYS; }, [](At) -> long { return -ENOSYS; });
}

template <class Status>
long finish_stat(Handled handled, long number, const Words& word, Status* status) {
  if (handled) return *handled;
  const long result = sys::raw(number, word[0], word[1], word[2], word[3], word[4]);
  if (result == 0) calls::present(status);
  return result;
}

#ifdef __x86_64__
Handled route_older_call(long number, const Words& word) {
  const auto [a, b, c, d, e, f] = word;
  switch (number) {
    case SYS_open:
      return calls::open(here(a), b, c);
    case SYS_creat:
      return calls::open(here(a), O_WRONLY | O_CREAT | O_TRUNC, b);
    case SYS_stat:
      return finish_stat<struct stat>(calls::stat(here(a), b, 0), number, word, b);
    case SYS_lstat:
      return finish_stat<struct stat>(calls::stat(here(a), b, AT_SYMLINK_NOFOLLOW), number, word, b);
    case SYS_access:
      return calls::access(here(a), b, 0);
    case SYS_readlink:
      return calls::readlink(here(a), b, c);
    case SYS_chmod:
      return calls::chmod(here(a), b, 0);
    case SYS_chown:
      return calls::chown(here(a), b, c, 0);
    case SYS_lchown:
      return calls::chown(here(a), b, c, AT_SYMLINK_NOFOLLOW);
    case SYS_utime:
      return calls::set_seconds(a, b);
    case SYS_utimes:
      return calls::set_timevals(here(a), b, 0);
    case SYS_futimesat:
      return calls::set_timevals(at(a, b), c, b.value == 0 ? AT_EMPTY_PATH : 0);
    case SYS_mkdir:
      return calls::mkdir(here(a), b);
    case SYS_mknod:
      return calls::mknod(here(a), b, c);
    case SYS_symlink:
      return calls::symlink(a, here(b));
    case SYS_link:
      return calls::link(here(a), here(b), 0);
    case SYS_unlink:
      return calls::unlink(here(a), 0);
    case SYS_rmdir:
      return calls::unlink(here(a), AT_REMOVEDIR);
    case SYS_rename:
      return calls::rename(here(a), here(b), 0);
    case SYS_getdents:
      return calls::old_getdents(a, b, c);
    default:
      return std::nullopt;
  }
}
#else
Handled route_older_call(long, const Words&) { return std::nullopt; }
#endif

Handled route_attribute_call(long number, const Words& word) {
  const auto [a, b, c, d, e, f] = word;
  constexpr int kLink = AT_SYMLINK_NOFOLLOW;
  switch (number) {
    case SYS_setxattr:
      return calls::set_attribute(here(a), 0, b, c, d, e);
    case SYS_lsetxattr:
      return calls::set_attribute(here(a), kLink, b, c, d, e);
    case SYS_fsetxattr:
      return calls::set_attribute(calls::descriptor(a), AT_EMPTY_PATH, b, c, d, e);
    case SYS_getxattr:
      return calls::get_attribute(here(a), 0, b, c, d);
    case SYS_lgetxattr:
      return calls::get_attribute(here(a), kLink, b, c, d);
    case SYS_fgetxattr:
      return calls::get_attribute(calls::descriptor(a), AT_EMPTY_PATH, b, c, d);
    case SYS_listxattr:
      return calls::list_attributes(here(a), 0, b, c);
    case SYS_llistxattr:
      return calls::list_attributes(here(a), kLink, b, c);
    case SYS_flistxattr:
      return calls::list_attributes(calls::descriptor(a), AT_EMPTY_PATH, b, c);
    case SYS_removexattr:
      return calls::remove_attribute(here(a), 0, b);
    case SYS_lremovexattr:
      return calls::remove_attribute(here(a), kLink, b);
    case SYS_fremovexattr:
      return calls::remove_attribute(calls::descriptor(a), AT_EMPTY_PATH, b);
    default:
      return route_older_call(number, word);
  }
}

Handled route_call(long number, const Words& word) {
  const auto [a, b, c, d, e, f] = word;
  switch (number) {
    case SYS_openat:
      return calls::open(at(a, b), c, d);
    case kOpenat2:
      return open_with_structure(at(a, b), c, d);
    case SYS_newfstatat:
      return finish_stat<struct stat>(calls::stat(at(a, b), c, d), number, word, c);
    case SYS_fstat:
      return before_use(), finish_stat<struct stat>(std::nullopt, number, word, b);
    case SYS_statx:
      return finish_stat<struct statx>(calls::statx(at(a, b), c, d, e), number, word, e);
    case SYS_statfs:
      return calls::statfs(a, b);
    case SYS_fstatfs:
      return calls::fstatfs(a, b);
    case SYS_faccessat:
      return calls::access(at(a, b), c, 0);
    case kFaccessat2:
      return calls::access(at(a, b), c, d);
    case SYS_readlinkat:
      return calls::readlink(at(a, b), c, d);
    case SYS_fchmod:
      return calls::chmod(calls::descriptor(a), b, AT_EMPTY_PATH);
    case SYS_fchmodat:
      return calls::chmod(at(a, b), c, 0);
    case kFchmodat2:
      return calls::chmod(at(a, b), c, d);
    case SYS_fchown:
      return calls::chown(calls::descriptor(a), b, c, AT_EMPTY_PATH);
    case SYS_fchownat:
      return calls::chown(at(a, b), c, d, e);
    case SYS_utimensat:
      return calls::set_times(at(a, b), c, b.value == 0 ? AT_EMPTY_PATH : static_cast<int>(d));
    case SYS_truncate:
      return calls::truncate(a, b);
    case SYS_mkdirat:
      return calls::mkdir(at(a, b), c);
    case SYS_mknodat:
      return calls::mknod(at(a, b), c, d);
    case SYS_symlinkat:
      return calls::symlink(a, at(b, c));
    case SYS_linkat:
      return calls::link(at(a, b), at(c, d), e);
    case SYS_unlinkat:
      return calls::unlink(at(a, b), c);
    case SYS_renameat:
      return calls::rename(at(a, b), at(c, d), 0);
    case SYS_renameat2:
      return calls::rename(at(a, b), at(c, d), e);
    case SYS_chdir:
      return calls::chdir(here(a));
    case SYS_getcwd:
      return calls::getcwd(a, b);
    case SYS_getdents64:
      return calls::getdents(a, b, c);
    case SYS_execve:
      return calls::exec(here(a), b, c, 0);
    case SYS_execveat:
      return calls::exec(at(a, b), c, d, e);
    // libuv would open and rename files through a ring, out of sight. Like all who ask this way, it can do without.
    case kIoUringSetup:
      return in_run() ? Handled{-ENOSYS} : std::nullopt;
    case SYS_chroot:
    case SYS_pivot_root:
    case SYS_mount:
      return leave_run("a mount"), std::nullopt;
    case SYS_write:
    case SYS_pwrite64:
      return before_write(a, c), std::nullopt;
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
    case SYS_writev:
    case SYS_preadv:
    case SYS_pwritev:
    case SYS_lseek:
    case SYS_ftruncate:
    case SYS_fallocate:
    case SYS_sendfile:
    case SYS_splice:
      return before_use(), std::nullopt;
    case SYS_copy_file_range:
      return calls::copy_range(a, b, c, d, e, f);
    default:
      return route_attribute_call(number, word);
  }
}

}  // namespace

SEA_WRAP(long, syscall, (long number, ...)) {
  va_list rest;
  va_start(rest, number);
  Words word{};
  for (Word& argument : word) argument.value = va_arg(rest, long);
  va_end(rest);
  // Straight to the kernel otherwise: allocators and locks call this before dlsym can be trusted.
  const Handled handled = number == SYS_futex ? std::nullopt : route_call(number, word);
  const long result = handled ? *handled : sys::raw(number, word[0], word[1], word[2], word[3], word[4], word[5]);
  if (number == SYS_chdir || number == SYS_fchdir) view::forget_working_directory();
  return result < 0 && result > -4096 ? answer(result) : result;
}

}  // namespace sea::preload
