// The system calls that take a path, as the job should see them. Both libc's wrappers and syscall() come here.
#pragma once

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/vfs.h>
#include <utime.h>

#include "intercept/libc/announcing.h"

namespace sea::preload {

// The first of statx's fields after stx_dev_minor, which older headers do not name.
inline constexpr size_t kMountIdOffset = offsetof(struct statx, stx_dev_minor) + sizeof(uint32_t);
inline constexpr unsigned kHasMountId = 0x1000;

}  // namespace sea::preload

namespace sea::preload::calls {

Handled open(At path, int flags, mode_t mode);
view::Result open_managed(view::Location& at, int flags, mode_t mode);
// openat2(2).
Handled open_restricted(At path, const void* how, size_t size);

Handled stat(At path, struct stat* status, int flags);
Handled statx(At path, int flags, unsigned mask, struct statx* status);
// These finish a call that was passed on: the inode may be one that the job knows by another number.
void present(struct stat* status);
void present(struct statx* status);
Handled access(At path, int how, int flags);
Handled readlink(At path, char* target, size_t size);
Handled statfs(const char* path, struct statfs* status);
Handled fstatfs(int fd, struct statfs* status);

// With AT_EMPTY_PATH and an empty path, these are the calls on a descriptor.
Handled chmod(At path, mode_t mode, int flags);
Handled chown(At path, uid_t owner, gid_t group, int flags);
Handled set_times(At path, const timespec* times, int flags);
Handled set_timevals(At path, const timeval* times, int flags);
Handled set_seconds(const char* path, const utimbuf* times);
Handled set_attribute(At path, int flags, const char* name, const void* value, size_t size, int how);
Handled remove_attribute(At path, int flags, const char* name);
Handled get_attribute(At path, int flags, const char* name, void* value, size_t size);
Handled list_attributes(At path, int flags, char* names, size_t size);
Handled truncate(const char* path, off_t size);
inline At descriptor(int fd) { return {fd >= 0 ? fd : -1, ""}; }

Handled mkdir(At path, mode_t mode);
Handled mknod(At path, mode_t mode, dev_t device);
Handled symlink(const char* target, At path);
Handled link(At from, At to, int flags);
Handled unlink(At path, int flags);
Handled rename(At from, At to, unsigned flags);

Handled chdir(At path);
Handled getcwd(char* buffer, size_t size);
Handled control(int fd, unsigned long request, void* argument);
Handled getdents(int fd, void* buffer, size_t size);
Handled old_getdents(int fd, char* buffer, size_t size);
Handled copy_range(int in, off_t* in_offset, int out, off_t* out_offset, size_t size, unsigned flags);
Handled allocate(int fd, int mode, off_t offset, off_t size);
// io_uring_setup(2). `caller` is an address in the code that asks, or null.
Handled make_ring(unsigned entries, void* parameters, const void* caller);
// Comes before setrlimit(2) and prlimit(2).
void before_limiting(pid_t process, int resource, const rlimit* limit);

// Comes before setuid(2) and its kin, given the effective user that is asked for.
void before_changing_user(uid_t effective, std::string_view function);
// Comes before mremap(2).
void before_remapping(void* address, size_t old_size, size_t new_size, int flags);
// Comes before sync(2) and syncfs(2).
void hurry_everything();

// These take a call's arguments as the kernel does. The first is for every write(2), sendfile(2) and splice(2), and the
// last for the calls that are given a socket's address.
Handled transfer(long number, const Words& word);
Handled map(const Words& word);
Handled use_address(long number, Words word);

// Comes before fcntl(2), which can let a descriptor that only appended write anywhere.
void before_setting_flags(int fd, int command, long flags);

// Of fcntl's commands.
inline bool is_about_locks(int command) {
  return command == F_SETLK || command == F_SETLKW || command == F_OFD_SETLK || command == F_OFD_SETLKW ||
         command == F_GETLK || command == F_OFD_GETLK;
}

// A lock on a part further in, such as SQLite takes, is about that file alone.
inline bool may_guard_other_files(int command, const void* argument) {
  const auto& lock = *static_cast<const struct flock*>(argument);
  return command != F_GETLK && command != F_OFD_GETLK && lock.l_type == F_WRLCK && lock.l_start == 0;
}

// inotify_add_watch(2), fanotify_mark(2), whose path may be null, and fcntl(F_NOTIFY).
Handled watch(int fd, const char* path, uint32_t mask);
Handled mark(int fd, unsigned flags, uint64_t mask, At path);
Handled notify(int fd, long events);

// Always handled inside a run.
Handled exec(At path, char* const* arguments, char* const* environment, int flags);

}  // namespace sea::preload::calls
