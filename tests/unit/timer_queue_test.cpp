#include "uring_flusher/schedule/timer_queue.h"

#include <random>
#include <set>

#include "catch.h"

namespace sea::test {
namespace {

using mover::TimerQueue;
using Key = TimerQueue::Key;

std::vector<Key> earliest_marks(const TimerQueue& queue, size_t most) {
  std::vector<Key> marks;
  queue.visit_while([&](mover::TimeMark mark) {
    marks.push_back(mark.key());
    return marks.size() < most;
  });
  return marks;
}

}  // namespace

TEST_CASE("a timeline holds what a set would, whether times rise, fall or scatter") {
  const int drift = GENERATE(-1, 0, 1);
  const unsigned spread = GENERATE(1U, 40U, 2000U);
  CAPTURE(drift, spread);
  std::mt19937 random{11};
  TimerQueue queue;
  std::set<Key> expected;
  const auto agree = [&] {
    return queue.empty() == expected.empty() && (expected.empty() || queue.first().key() == *expected.begin());
  };
  bool always_agreed = true;
  for (int step = 0; step < 6000; ++step) {
    const Key mark{drift * step / 2 + static_cast<Nanoseconds>(random() % spread), static_cast<uint32_t>(random() % 3)};
    always_agreed &= (queue.find(mark) != nullptr) == expected.contains(mark);
    if (random() % 4 != 0) {
      always_agreed &= queue.insert({mark.first, mark.second}).key() == mark;
      expected.insert(mark);
    } else {
      queue.erase(mark);
      expected.erase(mark);
    }
    always_agreed &= agree();
  }
  std::vector<Key> all(expected.begin(), expected.end());
  CHECK((earliest_marks(queue, SIZE_MAX) == all));
  CHECK(earliest_marks(queue, 200).size() == std::min<size_t>(200, all.size()));
  std::shuffle(all.begin(), all.end(), random);
  for (const Key& mark : all) {
    queue.erase(mark);
    expected.erase(mark);
    always_agreed &= agree();
  }
  CHECK(always_agreed);
}

}  // namespace sea::test
