// What the distribution's static libraries call, and glibc 2.28 has only under other names.
#include <linux/fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

// libstdc++ asks for this once it finds the newer header. Zero is always a safe answer.
char __libc_single_threaded = 0;

int stat64(const char* path, void* status) { return (int)syscall(SYS_newfstatat, AT_FDCWD, path, status, 0); }
int fstat64(int fd, void* status) { return (int)syscall(SYS_fstat, fd, status); }

void arc4random_buf(void* bytes, size_t size) {
  if (getrandom(bytes, size, 0) != (ssize_t)size) abort();
}
