#include "intercept/common/new_threads.h"

#include <pthread.h>

#include <array>
#include <cstdlib>
#include <new>

#include "intercept/common/symbols.h"

namespace sea::preload {
namespace {

// What a thread that has not begun is to run.
template <class Result>
struct Start {
  std::atomic<Result (*)(void*)> routine{nullptr};
  void* argument = nullptr;
  bool is_on_heap = false;

  // The heap comes last: to free from it would give the thread an arena of its own.
  static Start* take(Result (*wanted)(void*)) {
    static constinit std::array<Start, 64> starts;
    for (Start& start : starts) {
      if (Result(*none)(void*) = nullptr; start.routine.compare_exchange_strong(none, wanted)) return &start;
    }
    void* room = malloc(sizeof(Start));
    return room != nullptr ? new (room) Start{wanted, nullptr, true} : nullptr;
  }
  void give_back() { is_on_heap ? free(this) : routine.store(nullptr); }

  static Result run(void* given) {
    auto& start = *static_cast<Start*>(given);
    void* const first = start.argument;
    const auto begin = start.routine.load();
    begin_thread();
    start.give_back();
    return begin(first);
  }
};

// `create` gives 0 if it has started the thread.
template <class Result, class Create>
int create_followed(Result (*routine)(void*), void* argument, int no_memory, const Create& create) {
  if (!follows_new_thread()) return create(routine, argument);
  Start<Result>* const start = Start<Result>::take(routine);
  if (start == nullptr) return no_memory;
  start->argument = argument;
  const int error = create(Start<Result>::run, start);
  if (error != 0) start->give_back();
  return error;
}

}  // namespace

SEA_WRAP(int, pthread_create, (pthread_t * thread, const void* attributes, void* (*routine)(void*), void* argument)) {
  return create_followed(routine, argument, EAGAIN, [&](void* (*first)(void*), void* given) {
    return call_next<"pthread_create">(thread, attributes, first, given);
  });
}

SEA_WRAP(int, thrd_create, (void* thread, int (*routine)(void*), void* argument)) {
  constexpr int kNoMemory = 3;  // thrd_nomem
  return create_followed(routine, argument, kNoMemory, [&](int (*first)(void*), void* given) {
    return call_next<"thrd_create">(thread, first, given);
  });
}

}  // namespace sea::preload
