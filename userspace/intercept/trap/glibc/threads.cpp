// Arms the threads that glibc starts.
#include <pthread.h>

#include <climits>

#include "intercept/common/trapping.h"
#include "intercept/trap/arming.h"

namespace sea::preload {
namespace {

constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t ending_key{};
constinit bool has_ending_key = false;

// glibc ends a thread with all signals blocked, and may call an allocator that makes its own system calls. So this
// disarms it in the last round of destructors. Its argument counts the rounds.
void on_ending(void* round) {
  const auto done = reinterpret_cast<uintptr_t>(round);
  if (done == PTHREAD_DESTRUCTOR_ITERATIONS) return static_cast<void>(trap::disarm_thread());
  pthread_setspecific(ending_key, reinterpret_cast<void*>(done + 1));
}

}  // namespace

void trap_new_thread() {
  if (!trap::is_on()) return;
  pthread_once(&key_once, [] { has_ending_key = pthread_key_create(&ending_key, on_ending) == 0; });
  if (has_ending_key) pthread_setspecific(ending_key, reinterpret_cast<void*>(1));
  trap::arm_thread();
}

// glibc starts some threads without its own pthread_create, as for a timer. Nor is a child of _Fork or clone
// armed.
bool trap_dynamic_loader() {
  if (trap::kRewritesCode || !is_trapping() || !trap::owns_memory()) return false;
  if (!has_ending_key || pthread_getspecific(ending_key) == nullptr) trap_new_thread();
  return true;
}

}  // namespace sea::preload
