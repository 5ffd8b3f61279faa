// Opens a file. Built in several ways, as each kind of program and library that Sea must get along with.
#include <fcntl.h>
#include <link.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#ifdef OPENS_BY_RING
#include <liburing.h>
#endif

extern "C" int __xpg_strerror_r(int, char*, size_t);

namespace {

#ifdef LIKE_GO
[[gnu::used, gnu::section(".go.buildinfo")]] const char kBuildInfo[] = "\xff Go buildinf:";
#endif

#ifdef LIKE_RUST
// Never called. It has the imports of Rust's standard library, and what a careless scan would take for path calls.
[[gnu::used]] void resemble_rust() {
  __xpg_strerror_r(0, nullptr, 0);
  dl_iterate_phdr(nullptr, nullptr);
#ifdef __x86_64__
  asm volatile(
      "mov %0, %%eax; mov %2, %%r8d; syscall;"               // the number of a path call as an argument,
      "mov %2, %%eax; mov %1, %%eax; syscall;"               // replaced by another,
      "mov %2, %%eax; mov %%rdi, %%rax; syscall;"            // or by one that is not known,
      "mov %2, %%eax; mov $0x050f, %%edi" ::"i"(SYS_futex),  // and before the bytes of a call that is not one
      "i"(SYS_getrandom), "i"(SYS_openat));
#else
  asm volatile("mov x8, %0; mov x4, %2; svc 0; mov x8, %2; mov x8, %1; svc 0" ::"i"(SYS_futex), "i"(SYS_getrandom),
               "i"(SYS_openat));
#endif
}
#endif

[[maybe_unused]] int as_libc_result(long result) {
  if (result < 0) errno = static_cast<int>(-result);
  return result < 0 ? -1 : static_cast<int>(result);
}

}  // namespace

#if defined(OPENS_INLINE)

// In the order that an optimising compiler gives: the number, then the arguments.
extern "C" int open_file(const char* path, int flags) {
  long result = 0;
#ifdef __x86_64__
  asm volatile("mov %1, %%eax; mov %2, %%rdi; mov %3, %%rsi; mov %4, %%edx; mov $0666, %%r10d; syscall"
               : "=&a"(result)
               : "i"(SYS_openat), "i"(AT_FDCWD), "m"(path), "m"(flags)
               : "rdi", "rsi", "rdx", "r10", "rcx", "r11", "memory");
#else
  asm volatile("mov x8, %1; mov x0, %2; mov x1, %3; mov w2, %w4; mov x3, 0666; svc 0; mov %0, x0"
               : "=r"(result)
               : "i"(SYS_openat), "i"(AT_FDCWD), "r"(path), "r"(flags)
               : "x0", "x1", "x2", "x3", "x8", "memory");
#endif
  return as_libc_result(result);
}

#elif defined(OPENS_BY_RING)

extern "C" int open_file(const char* path, int flags) {
  io_uring ring{};
  if (io_uring_queue_init(1, &ring, 0) != 0) return open(path, flags, 0666);
  io_uring_prep_openat(io_uring_get_sqe(&ring), AT_FDCWD, path, flags, 0666);
  io_uring_cqe* completion = nullptr;
  const int result = io_uring_submit(&ring) == 1 && io_uring_wait_cqe(&ring, &completion) == 0 ? completion->res : -EIO;
  io_uring_queue_exit(&ring);
  return as_libc_result(result);
}

#else

// Through fopen, which interposer.cpp reports.
extern "C" int open_file(const char* path, int flags) {
  FILE* stream = std::fopen(path, flags == O_RDONLY ? "r" : "w");
  if (stream == nullptr) return -1;
  const int fd = dup(fileno(stream));
  std::fclose(stream);
  return fd;
}

#endif
