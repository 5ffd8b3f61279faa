// How the mover's tasks share work and keep out of each other's way.
#pragma once

#include <algorithm>
#include <vector>

#include "uring_flusher/io/failure.h"
#include "uring_flusher/io/keyed_semaphore.h"

namespace sea::mover {

template <class Work>
Task<> work_through(size_t& next, size_t count, Work& work) {
  while (next < count) {
    Task<> task = work(next++);
    co_await task;
  }
  co_return {};
}

// Awaits work(index) for each index below `count`, in order and at most `width` at a time.
template <class Work>
Task<> in_parallel(size_t count, size_t width, Work& work) {
  size_t next = 0;
  std::vector<Task<>> workers;
  while (next < count && workers.size() < width) {
    workers.push_back(work_through(next, count, work));
    workers.back().start();
  }
  for (Task<>& worker : workers) co_await worker;
  co_return {};
}

// The same for work that can fail. All of it is tried, and the first failure is the result.
template <class Work>
Task<Failure> try_in_parallel(size_t count, size_t width, Work& work) {
  Failure first;
  auto note_failure = [&](size_t index) -> Task<> {
    Task<Failure> task = work(index);
    Failure failure = co_await task;
    if (!first) first = std::move(failure);
    co_return {};
  };
  co_await in_parallel(count, width, note_failure);
  co_return first;
}

}  // namespace sea::mover
