// Arms the threads that glibc starts, and lets a trapped thread use the table's mutexes.
#include <pthread.h>

#include <climits>
#include <cstdlib>

#include "intercept/libc/trapping.h"
#include "intercept/trap/arming.h"
#include "intercept/trap/signals.h"
#include "intercept/trap/workspace.h"

namespace sea::preload {
namespace {

constinit pthread_once_t key_once = PTHREAD_ONCE_INIT;
constinit pthread_key_t ending_key{};
constinit bool has_ending_key = false;

// glibc ends a thread with all signals blocked, and may call an allocator that makes its own system calls. So this
// disarms it in the last round of destructors. Its argument counts the rounds.
void on_ending(void* round) {
  const auto done = reinterpret_cast<uintptr_t>(round);
  if (done == PTHREAD_DESTRUCTOR_ITERATIONS) return trap::disarm_thread();
  pthread_setspecific(ending_key, reinterpret_cast<void*>(done + 1));
}

template <class Result>
struct Start {
  Result (*routine)(void*);
  void* argument;

  static Result run(void* given) {
    const Start start = *static_cast<Start*>(given);
    pthread_once(&key_once, [] { has_ending_key = pthread_key_create(&ending_key, on_ending) == 0; });
    if (has_ending_key) pthread_setspecific(ending_key, reinterpret_cast<void*>(1));
    trap::arm_thread();
    free(given);
    return start.routine(start.argument);
  }
};

// `create` gives 0 if it has started the thread.
template <class Result, class Create>
int create_armed(Result (*routine)(void*), void* argument, int no_memory, const Create& create) {
  if (!is_trapping()) return create(routine, argument);
  auto* start = static_cast<Start<Result>*>(malloc(sizeof(Start<Result>)));
  if (start == nullptr) return no_memory;
  *start = {routine, argument};
  const int error = create(Start<Result>::run, start);
  if (error != 0) free(start);
  return error;
}

}  // namespace

SEA_WRAP(int, pthread_create, (pthread_t * thread, const void* attributes, void* (*routine)(void*), void* argument)) {
  return create_armed(routine, argument, EAGAIN, [&](void* (*first)(void*), void* given) {
    return call_next<"pthread_create">(thread, attributes, first, given);
  });
}

SEA_WRAP(int, thrd_create, (void* thread, int (*routine)(void*), void* argument)) {
  constexpr int kNoMemory = 3;  // thrd_nomem
  return create_armed(routine, argument, kNoMemory,
                      [&](int (*first)(void*), void* given) { return call_next<"thrd_create">(thread, first, given); });
}

// The linker's --wrap sends this library's own calls here.
extern "C" {
int __real_pthread_mutex_lock(pthread_mutex_t* mutex);
int __real_pthread_mutex_trylock(pthread_mutex_t* mutex);
int __real_pthread_mutex_unlock(pthread_mutex_t* mutex);

int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  trap::Workspace* workspace = trap::Workspace::current();
  return workspace != nullptr ? workspace->mutexes().lock(*mutex) : __real_pthread_mutex_lock(mutex);
}
int __wrap_pthread_mutex_trylock(pthread_mutex_t* mutex) {
  trap::Workspace* workspace = trap::Workspace::current();
  return workspace != nullptr ? workspace->mutexes().try_lock(*mutex) : __real_pthread_mutex_trylock(mutex);
}
int __wrap_pthread_mutex_unlock(pthread_mutex_t* mutex) {
  trap::Workspace* workspace = trap::Workspace::current();
  return workspace != nullptr ? workspace->mutexes().unlock(*mutex) : __real_pthread_mutex_unlock(mutex);
}
}

}  // namespace sea::preload
