#include "uring_flusher/prefetch/directory_queue.h"

#include "catch.h"

namespace sea::mover {
namespace {

// The tens are the directory.
DirectoryQueue<int> queue_of(const std::vector<int>& items) {
  DirectoryQueue<int> queue;
  for (const int item : items) queue.add(item / 10, item);
  return queue;
}

std::vector<int> drain(DirectoryQueue<int>& queue, bool spreads) {
  std::vector<int> taken;
  while (queue.size() > 0) taken.push_back(queue.take(spreads).second);
  return taken;
}

TEST_CASE("work keeps its order, or within each directory if it is spread") {
  const std::vector items{10, 11, 12, 20, 13, 21, 30};
  DirectoryQueue<int> queue = queue_of(items);
  CHECK(drain(queue, false) == items);
  queue = queue_of(items);
  CHECK(drain(queue, true) == std::vector{10, 20, 30, 11, 21, 12, 13});
  queue = queue_of(items);
  CHECK(queue.take_all([](int item) { return item % 2 == 1; }) == std::vector{11, 13, 21});
  CHECK(drain(queue, false) == std::vector{10, 12, 20, 30});
}

TEST_CASE("work is spread past a long stretch in which two directories take turns") {
  std::vector<int> items(100);
  for (int turn = 0; turn < 100; ++turn) items[turn] = turn % 2 * 10;
  items.push_back(20);
  DirectoryQueue<int> queue = queue_of(items);
  CHECK(drain(queue, true)[2] == 20);
}

}  // namespace
}  // namespace sea::mover
