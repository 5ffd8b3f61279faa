#include "peers/reading_progress.h"

#include "catch.h"

namespace sea::peers {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

TEST_CASE("other nodes run ahead of a job only while it goes on reading") {
  ReadingProgress progress{160 * kMebibyte, 0};
  progress.note_reached(9 * kMebibyte, 0);
  CHECK_FALSE(progress.allows(0));
  progress.note_reached(10 * kMebibyte, kSecond);
  progress.note_reached(10 * kMebibyte, 2 * kSecond);
  CHECK((progress.allows(19 * kMebibyte) && !progress.allows(20 * kMebibyte)));
  CHECK_FALSE(progress.is_hopeless(0, kSecond + kLongestStandstill));
  CHECK(progress.is_hopeless(0, kSecond + 2 * kLongestStandstill));
  progress.note_reached(80 * kMebibyte, 2 * kSecond);
  CHECK_FALSE(progress.allows_all());
  progress.note_reached(90 * kMebibyte, 2 * kSecond);
  CHECK(progress.allows_all());
}

TEST_CASE("other nodes do not keep waiting for a job that computes as it reads") {
  ReadingProgress progress{160 * kMebibyte, 0};
  for (int request = 0; request < 8; ++request) progress.note_held_up(0, kLongestStandstill);
  CHECK_FALSE(progress.allows_all());
  for (int step = 1; step <= 2; ++step) progress.note_held_up(step * kSecond, step * kSecond + kLongestStandstill);
  CHECK(progress.allows_all());
}

TEST_CASE("waits in vain take a small part of a job that skims many files") {
  WaitingBudget budget;
  Nanoseconds now = 0;
  Nanoseconds lost = 0;
  for (int file = 0; file < 10'000; ++file, now += 10 * kMillisecond) {
    if (!budget.allows(now)) continue;
    lost += kLongestStandstill;
    budget.spend(kLongestStandstill, now += kLongestStandstill);
  }
  CHECK((lost > now / 30 && lost < now / 15));
}

}  // namespace
}  // namespace sea::peers
