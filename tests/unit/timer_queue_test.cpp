#include "uring_flusher/schedule/timer_queue.h"

#include <random>
#include <set>

#include "catch.h"

namespace sea::test {
namespace {

using mover::TimerQueue;

std::vector<TimerQueue::Mark> earliest_marks(const TimerQueue& queue, size_t most) {
  std::vector<TimerQueue::Mark> marks;
  queue.visit_while([&](TimerQueue::Mark mark) {
    marks.push_back(mark);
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
  std::set<TimerQueue::Mark> expected;
  const auto agree = [&] {
    return queue.empty() == expected.empty() && (expected.empty() || queue.first() == *expected.begin());
  };
  bool always_agreed = true;
  for (int step = 0; step < 6000; ++step) {
    const TimerQueue::Mark mark{drift * step / 2 + static_cast<Nanoseconds>(random() % spread),
                                static_cast<uint32_t>(random() % 3)};
    if (random() % 4 != 0) {
      queue.insert(mark);
      expected.insert(mark);
    } else {
      queue.erase(mark);
      expected.erase(mark);
    }
    always_agreed &= agree();
  }
  std::vector<TimerQueue::Mark> all(expected.begin(), expected.end());
  CHECK((earliest_marks(queue, SIZE_MAX) == all));
  CHECK(earliest_marks(queue, 200).size() == std::min<size_t>(200, all.size()));
  std::shuffle(all.begin(), all.end(), random);
  for (const TimerQueue::Mark mark : all) {
    queue.erase(mark);
    expected.erase(mark);
    always_agreed &= agree();
  }
  CHECK(always_agreed);
}

}  // namespace sea::test
