// libc's functions that amount to one system call.
#include <unistd.h>

#include "trace/collect/preload/guest/calls.h"

// Passes on all six registers that may hold arguments, so no prototype is needed. The last arguments are those of the
// system call, as far as observe() reads them, in terms of the function's own: a to f.
#define SEA_AS(Result, name, number, ...)                                       \
  SEA_WRAP(long, name, (Word a, Word b, Word c, Word d, Word e, Word f)) {      \
    return forward<#name, Result>(number, {a, b, c, d, e, f}, {{__VA_ARGS__}}); \
  }                                                                             \
  static_assert(true)
// For a function that takes the system call's own arguments.
#define SEA_SAME(Result, name, number) SEA_AS(Result, name, number, a, b, c, d, e, f)

namespace sea::trace::preload {
namespace {

constexpr Word kHere{AT_FDCWD};

template <Symbol Name, class Result>
long forward(long number, const Words& given, const Words& meant) {
  return observe(number, meant, [&]() -> long {
    return call_next<Name, Result>(given[0], given[1], given[2], given[3], given[4], given[5]);
  });
}

}  // namespace

// Transfers.
SEA_SAME(long, read, SYS_read);
SEA_ALIAS(__read, read);
SEA_SAME(long, __read_chk, SYS_read);
SEA_SAME(long, readv, SYS_readv);
SEA_SAME(long, write, SYS_write);
SEA_ALIAS(__write, write);
SEA_SAME(long, writev, SYS_writev);
SEA_SAME(long, pread, SYS_pread64);
SEA_ALIAS(pread64, pread);
SEA_ALIAS(__pread64, pread);
SEA_SAME(long, __pread_chk, SYS_pread64);
SEA_ALIAS(__pread64_chk, __pread_chk);
SEA_SAME(long, preadv, SYS_preadv);
SEA_ALIAS(preadv64, preadv);
SEA_SAME(long, preadv2, SYS_preadv2);
SEA_ALIAS(preadv64v2, preadv2);
SEA_SAME(long, pwrite, SYS_pwrite64);
SEA_ALIAS(pwrite64, pwrite);
SEA_ALIAS(__pwrite64, pwrite);
SEA_SAME(long, pwritev, SYS_pwritev);
SEA_ALIAS(pwritev64, pwritev);
SEA_AS(long, pwritev2, SYS_pwritev2, a, b, c, d, {}, e);
SEA_ALIAS(pwritev64v2, pwritev2);
SEA_SAME(long, sendfile, SYS_sendfile);
SEA_ALIAS(sendfile64, sendfile);
SEA_SAME(long, splice, SYS_splice);
SEA_SAME(long, copy_file_range, SYS_copy_file_range);
SEA_SAME(int, ioctl, SYS_ioctl);
SEA_SAME(long, mmap, SYS_mmap);
SEA_ALIAS(mmap64, mmap);

// Other calls on descriptors.
SEA_SAME(long, lseek, SYS_lseek);
SEA_ALIAS(lseek64, lseek);
SEA_ALIAS(__lseek, lseek);
SEA_SAME(int, close, SYS_close);
SEA_ALIAS(__close, close);
SEA_SAME(int, close_range, syscalls::kCloseRange);
SEA_AS(int, closefrom, syscalls::kCloseRange, a, {-1});
SEA_SAME(int, dup, SYS_dup);
SEA_SAME(int, dup2, SYS_dup3);
SEA_ALIAS(__dup2, dup2);
SEA_SAME(int, dup3, SYS_dup3);
SEA_SAME(int, fcntl, SYS_fcntl);
SEA_ALIAS(fcntl64, fcntl);
SEA_ALIAS(__fcntl, fcntl);
SEA_SAME(int, flock, SYS_flock);
SEA_AS(int, lockf, SYS_fcntl, a, {static_cast<int>(b) == F_LOCK ? F_SETLKW : F_SETLK});
SEA_ALIAS(lockf64, lockf);
SEA_SAME(int, ftruncate, SYS_ftruncate);
SEA_ALIAS(ftruncate64, ftruncate);
SEA_SAME(int, fallocate, SYS_fallocate);
SEA_ALIAS(fallocate64, fallocate);
SEA_SAME(int, posix_fallocate, SYS_fallocate);
SEA_ALIAS(posix_fallocate64, posix_fallocate);
SEA_SAME(int, fsync, SYS_fsync);
SEA_SAME(int, fdatasync, SYS_fdatasync);
SEA_SAME(int, sync_file_range, SYS_sync_file_range);
SEA_SAME(int, fchmod, SYS_fchmod);
SEA_SAME(int, fchown, SYS_fchown);
SEA_SAME(int, fsetxattr, SYS_fsetxattr);
SEA_AS(int, futimens, SYS_utimensat, a);
SEA_AS(int, futimes, SYS_utimensat, a);
SEA_SAME(long, getdents64, SYS_getdents64);

// Lookups. Before 2.33, glibc's headers turned stat into __xstat, whose first argument is a version.
SEA_AS(int, stat, SYS_newfstatat, kHere, a);
SEA_ALIAS(stat64, stat);
SEA_AS(int, lstat, SYS_newfstatat, kHere, a);
SEA_ALIAS(lstat64, lstat);
SEA_SAME(int, fstatat, SYS_newfstatat);
SEA_ALIAS(fstatat64, fstatat);
SEA_AS(int, __xstat, SYS_newfstatat, kHere, b);
SEA_ALIAS(__xstat64, __xstat);
SEA_AS(int, __lxstat, SYS_newfstatat, kHere, b);
SEA_ALIAS(__lxstat64, __lxstat);
SEA_AS(int, __fxstatat, SYS_newfstatat, b, c);
SEA_ALIAS(__fxstatat64, __fxstatat);
SEA_SAME(int, statx, SYS_statx);
SEA_AS(int, access, SYS_faccessat, kHere, a);
SEA_AS(int, euidaccess, SYS_faccessat, kHere, a);
SEA_ALIAS(eaccess, euidaccess);
SEA_SAME(int, faccessat, SYS_faccessat);
SEA_AS(long, readlink, SYS_readlinkat, kHere, a);
SEA_AS(long, __readlink_chk, SYS_readlinkat, kHere, a);
SEA_SAME(long, readlinkat, SYS_readlinkat);
SEA_SAME(long, __readlinkat_chk, SYS_readlinkat);
SEA_SAME(int, statfs, SYS_statfs);
SEA_ALIAS(statfs64, statfs);
SEA_SAME(int, statvfs, SYS_statfs);
SEA_ALIAS(statvfs64, statvfs);
SEA_SAME(long, getxattr, SYS_getxattr);
SEA_SAME(long, lgetxattr, SYS_lgetxattr);
SEA_SAME(long, listxattr, SYS_listxattr);
SEA_SAME(long, llistxattr, SYS_llistxattr);
SEA_SAME(int, chdir, SYS_chdir);

// Changes to a file.
SEA_AS(int, chmod, SYS_fchmodat, kHere, a);
SEA_AS(int, lchmod, SYS_fchmodat, kHere, a);
SEA_AS(int, chown, SYS_fchownat, kHere, a);
SEA_AS(int, lchown, SYS_fchownat, kHere, a);
SEA_AS(int, utime, SYS_utimensat, kHere, a);
SEA_AS(int, utimes, SYS_utimensat, kHere, a);
SEA_AS(int, lutimes, SYS_utimensat, kHere, a);
SEA_SAME(int, futimesat, SYS_utimensat);
SEA_SAME(int, fchmodat, SYS_fchmodat);
SEA_SAME(int, fchownat, SYS_fchownat);
SEA_SAME(int, utimensat, SYS_utimensat);
SEA_SAME(int, truncate, SYS_truncate);
SEA_ALIAS(truncate64, truncate);
SEA_SAME(int, setxattr, SYS_setxattr);
SEA_SAME(int, lsetxattr, SYS_lsetxattr);
SEA_SAME(int, removexattr, SYS_removexattr);
SEA_SAME(int, lremovexattr, SYS_lremovexattr);

// Changes to a directory.
SEA_AS(int, mkdir, SYS_mkdirat, kHere, a);
SEA_AS(int, mknod, SYS_mknodat, kHere, a);
SEA_AS(int, mkfifo, SYS_mknodat, kHere, a);
SEA_SAME(int, mkfifoat, SYS_mknodat);
SEA_AS(int, unlink, SYS_unlinkat, kHere, a);
SEA_AS(int, rmdir, SYS_unlinkat, kHere, a, {AT_REMOVEDIR});
SEA_AS(int, rename, SYS_renameat, kHere, a, kHere, b);
SEA_AS(int, link, SYS_linkat, kHere, a, kHere, b);
SEA_AS(int, symlink, SYS_symlinkat, a, kHere, b);
SEA_SAME(int, mkdirat, SYS_mkdirat);
SEA_SAME(int, mknodat, SYS_mknodat);
SEA_SAME(int, unlinkat, SYS_unlinkat);
SEA_SAME(int, renameat, SYS_renameat);
SEA_SAME(int, renameat2, SYS_renameat2);
SEA_SAME(int, linkat, SYS_linkat);
SEA_SAME(int, symlinkat, SYS_symlinkat);

}  // namespace sea::trace::preload
