#include "uring_flusher/schedule/timer_queue.h"

#include <random>
#include <set>

#include "catch.h"

namespace sea::test {
namespace {

using mover::Timeline;

std::vector<Timeline::Mark> earliest_marks(const Timeline& timeline, size_t most) {
  std::vector<Timeline::Mark> marks;
  timeline.visit_while([&](Timeline::Mark mark) {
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
  Timeline timeline;
  std::set<Timeline::Mark> expected;
  const auto agree = [&] {
    return timeline.empty() == expected.empty() && (expected.empty() || timeline.first() == *expected.begin());
  };
  bool always_agreed = true;
  for (int step = 0; step < 6000; ++step) {
    const Timeline::Mark mark{drift * step / 2 + static_cast<Nanoseconds>(random() % spread),
                              static_cast<uint32_t>(random() % 3)};
    if (random() % 4 != 0) {
      timeline.insert(mark);
      expected.insert(mark);
    } else {
      timeline.erase(mark);
      expected.erase(mark);
    }
    always_agreed &= agree();
  }
  std::vector<Timeline::Mark> all(expected.begin(), expected.end());
  CHECK((earliest_marks(timeline, SIZE_MAX) == all));
  CHECK(earliest_marks(timeline, 200).size() == std::min<size_t>(200, all.size()));
  std::shuffle(all.begin(), all.end(), random);
  for (const Timeline::Mark mark : all) {
    timeline.erase(mark);
    expected.erase(mark);
    always_agreed &= agree();
  }
  CHECK(always_agreed);
}

}  // namespace sea::test
