// How the mover's tasks share work and keep out of each other's way.
#pragma once

#include <algorithm>

#include <unordered_map>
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

// Reorders items so that neighbours are in different directories: within one, creates and renames are serial.
template <class Item, class DirectoryOf>
void interleave(std::vector<Item>& items, const DirectoryOf& directory_of) {
  std::unordered_map<uint32_t, uint32_t> seen;
  std::vector<std::pair<uint32_t, Item>> ranked;
  ranked.reserve(items.size());
  for (const Item& item : items) ranked.emplace_back(seen[directory_of(item)]++, item);
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  std::transform(ranked.begin(), ranked.end(), items.begin(), [](const auto& entry) { return entry.second; });
}

}  // namespace sea::mover
