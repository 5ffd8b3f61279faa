#include "view/borrowed_descriptor.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/signals_held.h"

namespace sea::view {

void with_borrowed_descriptor(FunctionRef<void()> work) {
  constexpr size_t kStackBytes = 64 << 10;
  const long stack =
      sys::call(SYS_mmap, nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack < 0) return;
  const auto in_child = [](void* argument) {
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) sys::close(fd);
    (*static_cast<FunctionRef<void()>*>(argument))();
    return 0;
  };
  const SignalsHeld signals;
  const int saved = errno;
  // With no exit signal, the host never learns of the child.
  const pid_t child = clone(in_child, reinterpret_cast<void*>(stack + kStackBytes), CLONE_VM | CLONE_VFORK, &work);
  errno = saved;
  if (child > 0) sys::call(SYS_wait4, child, nullptr, __WALL, nullptr);
  sys::call(SYS_munmap, stack, kStackBytes);
}

}  // namespace sea::view
