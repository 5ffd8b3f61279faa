#include "bpf/collector/call_table.h"

#include <sys/syscall.h>

#include <initializer_list>

#include "trace/format/events.h"

namespace sea::collector {
namespace {

using trace::PathCall;

// The C library's headers may be older than the kernel. Calls this recent have one number on every architecture.
enum RecentCall : int {
  close_range = 436,
  openat2 = 437,
  faccessat2 = 439,
  fchmodat2 = 452,
  setxattrat = 463,
  getxattrat = 464,
  listxattrat = 465,
  removexattrat = 466,
  file_getattr = 468,
  file_setattr = 469,
};

constexpr Operand kNothing{kAbsent, kAbsent};
constexpr Operand path(__u8 name) { return {kWorkingDirectory, name}; }
constexpr Operand path_at(__u8 directory) { return {directory, static_cast<__u8>(directory + 1)}; }
constexpr Operand text(__u8 position) { return {kAbsent, position}; }
constexpr Operand descriptor(__u8 position, __u8 offset = kAbsent) { return {position, offset}; }

constexpr Call does(Action action, Operand subject = kNothing, Operand target = kNothing) {
  return {static_cast<__u8>(action), PathCall::look_up, subject, target, kAbsent};
}
constexpr Call opens(Action action, Operand subject, __u8 flags) {
  return {static_cast<__u8>(action), PathCall::look_up, subject, kNothing, flags};
}
constexpr Call alters(Operand subject) { return {kAlter, PathCall::alter, subject, kNothing, kAbsent}; }
constexpr Call names(PathCall::Kind kind, Operand subject, Operand target = kNothing, __u8 flags = kAbsent) {
  return {kChangeNames, kind, subject, target, flags};
}
constexpr Call kListing{kList, PathCall::list, descriptor(0), kNothing, kAbsent};

class Table {
 public:
  explicit Table(TracerSettings& settings) : settings_{settings} {}
  void operator()(std::initializer_list<int> numbers, Call call) const {
    for (const int number : numbers) settings_.calls[number] = call;
  }

 private:
  TracerSettings& settings_;
};

void describe_path_calls(Table add) {
  add({SYS_openat}, opens(kOpen, path_at(0), 2));
  add({openat2}, opens(kOpenHow, path_at(0), 2));
  // An exec that succeeds does not return as this call.
  add({SYS_newfstatat, SYS_statx, SYS_faccessat, faccessat2, SYS_readlinkat, SYS_execveat, SYS_name_to_handle_at,
       getxattrat, listxattrat, file_getattr},
      does(kLookUp, path_at(0)));
  add({SYS_execve, SYS_statfs, SYS_getxattr, SYS_lgetxattr, SYS_listxattr, SYS_llistxattr}, does(kLookUp, path(0)));
  add({SYS_chdir}, does(kChangeDirectory, path(0)));
  add({SYS_getdents64}, kListing);
  add({SYS_fchmodat, fchmodat2, SYS_fchownat, SYS_utimensat, SYS_mknodat, setxattrat, removexattrat, file_setattr},
      alters(path_at(0)));
  add({SYS_truncate, SYS_setxattr, SYS_lsetxattr, SYS_removexattr, SYS_lremovexattr}, alters(path(0)));
  add({SYS_mkdirat}, names(PathCall::make_directory, path_at(0)));
  add({SYS_unlinkat}, names(PathCall::remove, path_at(0), kNothing, 2));
  add({SYS_renameat}, names(PathCall::rename, path_at(0), path_at(2)));
  add({SYS_renameat2}, names(PathCall::rename, path_at(0), path_at(2), 4));
  add({SYS_linkat}, names(PathCall::link, path_at(0), path_at(2)));
  add({SYS_symlinkat}, names(PathCall::symlink, path_at(1), text(0)));
}

void describe_descriptor_calls(Table add) {
  add({SYS_read, SYS_readv}, does(kRead, descriptor(0)));
  add({SYS_write, SYS_writev}, does(kWrite, descriptor(0)));
  add({SYS_pread64, SYS_preadv, SYS_preadv2}, does(kReadAt, descriptor(0, 3)));
  add({SYS_pwrite64, SYS_pwritev, SYS_pwritev2}, does(kWriteAt, descriptor(0, 3)));
  add({SYS_sendfile}, does(kCopy, descriptor(1, 2), descriptor(0)));
  add({SYS_splice, SYS_copy_file_range}, does(kCopy, descriptor(0, 1), descriptor(2, 3)));
  add({SYS_ioctl}, does(kClone));
  add({SYS_mmap}, does(kMap, descriptor(4)));
  add({SYS_fsync, SYS_fdatasync, SYS_sync_file_range, SYS_ftruncate, SYS_fallocate, SYS_fchmod, SYS_fchown,
       SYS_fsetxattr, SYS_fremovexattr},
      does(kOtherUse, descriptor(0)));
  add({SYS_flock}, does(kFlock, descriptor(0)));
  add({SYS_fcntl}, does(kFcntl, descriptor(0)));
  add({SYS_close}, does(kClose));
  add({SYS_dup3}, does(kReplace));
  add({close_range}, does(kCloseRange));
}

// AArch64 has only the forms that take a directory.
void describe_older_calls([[maybe_unused]] Table add) {
#if defined(__x86_64__)
  add({SYS_open}, opens(kOpen, path(0), 1));
  add({SYS_creat}, does(kCreate, path(0)));
  add({SYS_stat, SYS_lstat, SYS_access, SYS_readlink}, does(kLookUp, path(0)));
  add({SYS_getdents}, kListing);
  add({SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_mknod}, alters(path(0)));
  add({SYS_futimesat}, alters(path_at(0)));
  add({SYS_mkdir}, names(PathCall::make_directory, path(0)));
  add({SYS_rmdir}, names(PathCall::remove_directory, path(0)));
  add({SYS_unlink}, names(PathCall::remove, path(0)));
  add({SYS_rename}, names(PathCall::rename, path(0), path(1)));
  add({SYS_link}, names(PathCall::link, path(0), path(1)));
  add({SYS_symlink}, names(PathCall::symlink, path(1), text(0)));
  add({SYS_dup2}, does(kReplace));
#endif
}

}  // namespace

void describe_calls(TracerSettings& settings) {
  const Table add{settings};
  describe_path_calls(add);
  describe_descriptor_calls(add);
  describe_older_calls(add);
  add({SYS_futex}, does(kFutex));
  add({SYS_exit_group}, does(kEndProcess));
}

}  // namespace sea::collector
