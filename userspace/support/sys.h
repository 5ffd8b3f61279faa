// System calls that bypass libc, for code that runs underneath libc's wrappers.
// Each returns what the kernel does, a value or minus an error number, and leaves errno alone.
#pragma once

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <ctime>
#include <type_traits>

#include "support/nanoseconds.h"

namespace sea::sys {

inline long raw(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0) {
#if defined(__x86_64__)
  register long r10 asm("r10") = d;
  register long r8 asm("r8") = e;
  register long r9 asm("r9") = f;
  asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
  return number;
#elif defined(__aarch64__)
  register long x8 asm("x8") = number;
  register long x0 asm("x0") = a;
  register long x1 asm("x1") = b;
  register long x2 asm("x2") = c;
  register long x3 asm("x3") = d;
  register long x4 asm("x4") = e;
  register long x5 asm("x5") = f;
  asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
  return x0;
#else
#error "Sea supports x86-64 and AArch64"
#endif
}

template <class T>
long word(T value) {
  if constexpr (std::is_null_pointer_v<T>) {
    return 0;
  } else if constexpr (std::is_pointer_v<T>) {
    return reinterpret_cast<long>(value);
  } else {
    return static_cast<long>(value);
  }
}

// Takes every call in the kernel's place. Tests set it, to check a call or to simulate the kernel.
using Interposer = long(long number, long, long, long, long, long, long);
inline constinit std::atomic<Interposer*> interposer{nullptr};

// What an interposer calls in its turn.
inline constinit std::atomic<Interposer*> kernel{raw};
// For a process in which raw() would be trapped.
inline void enter_kernel_through(Interposer* way) {
  kernel = way;
  Interposer* none = nullptr;
  interposer.compare_exchange_strong(none, way);
}

inline long dispatch(long number, long a = 0, long b = 0, long c = 0, long d = 0, long e = 0, long f = 0) {
  Interposer* const other = interposer.load(std::memory_order_relaxed);  // set before any call that it must see
  if (other != nullptr) [[unlikely]]
    return other(number, a, b, c, d, e, f);
  return raw(number, a, b, c, d, e, f);
}

// No call that takes a path has six arguments, so the sixth register tells a tracer that the call is Sea's own and not
// the job's. It depends on the call, or it would also mark the job's next one by staying in its register.
inline constexpr long kOwnCallMark = 0x5ea0c411;

// Give a call that has six arguments all six.
template <class... Args>
long call(long number, Args... args) {
  std::array<long, 6> words{word(args)...};
  if (sizeof...(Args) < words.size()) words[5] = kOwnCallMark ^ number ^ words[0] ^ words[1];
  return dispatch(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

// For calls whose result is a descriptor or a status.
template <class... Args>
int status(long number, Args... args) {
  return static_cast<int>(call(number, args...));
}

inline int open(int dir, const char* path, int flags, mode_t mode = 0) {
  return status(SYS_openat, dir, path, flags, mode);
}
inline int close(int fd) { return status(SYS_close, fd); }
inline int stat(int dir, const char* path, struct stat& out, int flags = AT_SYMLINK_NOFOLLOW) {
  return status(SYS_newfstatat, dir, path, &out, flags);
}
inline int fstat(int fd, struct stat& out) {
  return fd == AT_FDCWD ? stat(fd, "", out, AT_EMPTY_PATH) : status(SYS_fstat, fd, &out);
}
inline long readlink(int dir, const char* path, char* out, size_t size) {
  return call(SYS_readlinkat, dir, path, out, size);
}
inline int unlink(int dir, const char* path, int flags = 0) { return status(SYS_unlinkat, dir, path, flags); }
inline int mkdir(int dir, const char* path, mode_t mode) { return status(SYS_mkdirat, dir, path, mode); }
inline int chmod(int dir, const char* path, mode_t mode) { return status(SYS_fchmodat, dir, path, mode); }
inline int rename(int from_dir, const char* from, int to_dir, const char* to, unsigned flags = 0) {
  return status(SYS_renameat2, from_dir, from, to_dir, to, flags);
}
inline long seek(int fd, off_t offset, int whence) { return call(SYS_lseek, fd, offset, whence); }
inline int fcntl(int fd, int command, long argument = 0) { return status(SYS_fcntl, fd, command, argument); }
inline pid_t process_id() { return status(SYS_getpid); }
// Stands for one of a process's namespaces, given its link in /proc. Zero if that cannot be read.
inline uint64_t namespace_at(const char* path) {
  struct stat space {};
  return stat(AT_FDCWD, path, space, 0) == 0 ? space.st_ino : 0;
}

using ReadClock = int(clockid_t, timespec*);
inline constinit std::atomic<ReadClock*> vdso_clock{nullptr};
// The vDSO may enter the kernel by itself, which a thread that is serving a trapped call must not.
inline constinit thread_local bool avoids_vdso = false;

// Asks the kernel itself, because another preload library may be faking libc's clocks.
inline Nanoseconds clock(clockid_t which) {
  timespec time{};
  ReadClock* const read = vdso_clock.load(std::memory_order_relaxed);  // null is only slower
  if (read == nullptr || avoids_vdso || read(which, &time) != 0) call(SYS_clock_gettime, which, &time);
  return to_nanoseconds(time);
}
inline Nanoseconds now() { return clock(CLOCK_MONOTONIC); }
// The clock that stamps files.
inline Nanoseconds file_time() { return clock(CLOCK_REALTIME_COARSE); }

inline void sleep(Nanoseconds duration) {
  const timespec time = to_timespec(duration);
  call(SYS_nanosleep, &time, nullptr);
}

// Sleeps while `word` holds `value`. A timeout of zero means none.
inline void wait_while(const std::atomic<uint32_t>& word, uint32_t value, Nanoseconds timeout) {
  const timespec time = to_timespec(timeout);
  call(SYS_futex, &word, FUTEX_WAIT, value, timeout > 0 ? &time : nullptr);
}
inline void wake_all(const std::atomic<uint32_t>& word) { call(SYS_futex, &word, FUTEX_WAKE, INT32_MAX); }

}  // namespace sea::sys
