// The functions that Sea takes from libc and not through sys::call. The linker's --wrap sends them here.
#include <sys/types.h>

#include "kernel.h"

namespace {

using sea::simulation::Contents;
using sea::simulation::Kernel;

// Another mutex than the table's is a client slot, and a new mover tries them all. A step at each would waste kills.
void step_at(const pthread_mutex_t* mutex) {
  if (mutex == Kernel::get().table_lock) Kernel::get().step();
}

}  // namespace

extern "C" {

int __real_pthread_mutex_trylock(pthread_mutex_t*);
int __real_pthread_mutex_unlock(pthread_mutex_t*);

// Only a mutex in a mapped file is between simulated processes.
int __wrap_pthread_mutex_trylock(pthread_mutex_t* mutex) {
  if (!Contents::is_mapped(mutex)) return __real_pthread_mutex_trylock(mutex);
  step_at(mutex);
  return Kernel::get().scheduler.try_lock(*mutex);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  if (!Contents::is_mapped(mutex)) {
    while (__real_pthread_mutex_trylock(mutex) != 0)
      sea::sys::sleep(sea::kMillisecond / 10);  // its holder must get to run
    return 0;
  }
  step_at(mutex);
  return Kernel::get().scheduler.lock(*mutex, sea::simulation::kForever);
}

int __wrap_pthread_mutex_clocklock(pthread_mutex_t* mutex, clockid_t clock, const timespec* deadline) {
  step_at(mutex);
  return Kernel::get().scheduler.lock(*mutex, sea::to_nanoseconds(*deadline) - sea::sys::clock(clock));
}

int __wrap_pthread_mutex_timedlock(pthread_mutex_t* mutex, const timespec* deadline) {
  return __wrap_pthread_mutex_clocklock(mutex, CLOCK_REALTIME, deadline);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) {
  if (!Contents::is_mapped(mutex)) return __real_pthread_mutex_unlock(mutex);
  Kernel::get().scheduler.unlock(*mutex);
  step_at(mutex);
  return 0;
}

int __wrap_pthread_mutex_consistent(pthread_mutex_t*) { return 0; }

pid_t __wrap_getpid() { return sea::sys::process_id(); }
uid_t __wrap_geteuid() { return sea::sys::status(SYS_geteuid); }
gid_t __wrap_getegid() { return sea::sys::status(SYS_getegid); }
ssize_t __wrap_getrandom(void* out, size_t size, unsigned flags) {
  return sea::sys::call(SYS_getrandom, out, size, flags);
}
mode_t __wrap_umask(mode_t mask) { return std::exchange(Kernel::get().process().umask, mask); }
int __wrap_flock(int, int) { return 0; }
int __wrap_fstatfs(int, struct statfs*) { return 0; }
int __wrap_ftruncate(int fd, off_t size) { return std::max(sea::sys::status(SYS_ftruncate, fd, size), -1); }
int __wrap_renameat(int from_dir, const char* from, int to_dir, const char* to) {
  return std::max(sea::sys::status(SYS_renameat, from_dir, from, to_dir, to), -1);
}
int __wrap_removexattr(const char*, const char*) { return 0; }
int __wrap_malloc_trim(size_t) { return 0; }

}  // extern "C"
