#include "run/tiers/shared_room.h"

#include <algorithm>
#include <random>

#include "catch.h"
#include "sandbox.h"

namespace sea::test {
namespace {

TEST_CASE("the parts of a room add up to it, and no run that wants an equal part gets less") {
  std::mt19937_64 random{18};
  for (int round = 0; round < 500; ++round) {
    const auto room = static_cast<int64_t>(random() % (int64_t{1} << 44)) + (1 << 20);
    std::vector<int64_t> used(1 + random() % 12);
    for (int64_t& each : used) each = static_cast<int64_t>(random() % room) >> (random() % 12);
    const auto runs = std::ssize(used);
    int64_t total = 0;
    for (int64_t run = 0; run < runs; ++run) {
      std::swap(used[0], used[run]);
      const int64_t part = run::fair_part(room, used[0], std::span{used}.subspan(1));
      REQUIRE(part >= std::min(2 * used[0] + room / (4 * runs), room / runs));
      total += part;
    }
    REQUIRE(total <= room);
    REQUIRE(total >= room - 2 * runs);
  }
}

TEST_CASE("a run that fills a shared room gives half of it up to another, and gets that back") {
  constexpr int64_t kRoom = 100 << 20;
  const Scratch scratch;
  const run::TierChoice tier{.path = scratch.path(), .budget = kRoom, .sized_by_user = true, .is_size_shared = true};
  run::SharedRoom first{tier};
  CHECK(first.budget(kRoom) == kRoom);
  {
    run::SharedRoom second{tier};
    CHECK(second.budget(0) == kRoom / 8);
    CHECK(first.budget(kRoom) == kRoom - kRoom / 8);
    CHECK(second.budget(kRoom / 4) == kRoom / 2);
    CHECK(first.budget(kRoom) == kRoom / 2);
    CHECK(second.budget(0) == kRoom / 8);
    CHECK(first.budget(kRoom) == kRoom - kRoom / 8);
  }
  CHECK(first.budget(kRoom) == kRoom);
}

}  // namespace
}  // namespace sea::test
