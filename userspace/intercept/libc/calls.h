// The system calls that take a path, as the job should see them. Both libc's wrappers and syscall() come here.
// Each returns what the kernel would, or kNotOurs.
#pragma once

#include <sys/stat.h>
#include <sys/time.h>
#include <sys/vfs.h>
#include <utime.h>

#include "intercept/libc/membership.h"

namespace sea::preload::calls {

long open(At path, int flags, mode_t mode);

long stat(At path, struct stat* status, int flags);
long statx(At path, int flags, unsigned mask, struct statx* status);
// These finish a call that was not ours: the inode may be one that the job knows by another number.
void present(struct stat* status);
void present(struct statx* status);
long access(At path, int how, int flags);
long readlink(At path, char* target, size_t size);
long statfs(const char* path, struct statfs* status);
long fstatfs(int fd, struct statfs* status);

// With AT_EMPTY_PATH and an empty path, these are the calls on a descriptor.
long chmod(At path, mode_t mode, int flags);
long chown(At path, uid_t owner, gid_t group, int flags);
long set_times(At path, const timespec* times, int flags);
long set_timevals(At path, const timeval* times, int flags);
long set_seconds(const char* path, const utimbuf* times);
long set_attribute(At path, int flags, const char* name, const void* value, size_t size, int how);
long remove_attribute(At path, int flags, const char* name);
long get_attribute(At path, int flags, const char* name, void* value, size_t size);
long list_attributes(At path, int flags, char* names, size_t size);
long truncate(const char* path, off_t size);
inline At descriptor(int fd) { return {fd >= 0 ? fd : -1, ""}; }

long mkdir(At path, mode_t mode);
long mknod(At path, mode_t mode, dev_t device);
long symlink(const char* target, At path);
long link(At from, At to, int flags);
long unlink(At path, int flags);
long rename(At from, At to, unsigned flags);

long chdir(At path);
long getcwd(char* buffer, size_t size);
long getdents(int fd, void* buffer, size_t size);
long old_getdents(int fd, char* buffer, size_t size);
long copy_range(int in, off_t* in_offset, int out, off_t* out_offset, size_t size, unsigned flags);

// Never kNotOurs inside a run.
long exec(At path, char* const* arguments, char* const* environment, int flags);

}  // namespace sea::preload::calls
