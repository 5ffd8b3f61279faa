#include "uring_flusher/governor.h"

#include "catch.h"

namespace sea::test {
namespace {

using mover::Governor;

// Keeps the governor as full as it allows against a server that answers `capacity` requests at a time.
size_t depth_against(Governor& governor, Nanoseconds latency, size_t capacity) {
  for (int round = 0; round < 200; ++round) {
    size_t started = 0;
    for (; governor.next_start() == 0; ++started) governor.note_start(0);
    for (size_t index = 0; index < started; ++index) {
      governor.note_finish();
      governor.note_latency(
          "sync", latency * static_cast<Nanoseconds>(std::max(started, capacity)) / static_cast<Nanoseconds>(capacity));
    }
  }
  return governor.depth();
}

}  // namespace

TEST_CASE("depth grows while the base keeps up, backs off when it is overloaded, and recovers") {
  Governor governor;
  CHECK(depth_against(governor, 2 * kMillisecond, 1000) == Governor::kMostDepth);
  CHECK(depth_against(governor, 2 * kMillisecond, 3) <= 15);
  CHECK(depth_against(governor, 2 * kMillisecond, 1000) == Governor::kMostDepth);
  // Slow for everyone, with room to spare.
  CHECK(depth_against(governor, 50 * kMillisecond, 1000) == Governor::kMostDepth);
}

TEST_CASE("caps spread requests and bytes over time") {
  const auto [caps, expected] =
      GENERATE(std::pair{mover::Caps{0, 100}, 10 * kSecond}, std::pair{mover::Caps{1 << 20, 100}, 250 * kSecond});
  Governor governor;
  governor.set_caps(caps);
  Nanoseconds now = kSecond;
  for (int request = 0; request <= 1000; ++request) {
    now = std::max(now, governor.next_start());
    governor.note_start(now);
    governor.note_bytes(256 << 10, now);
    governor.note_finish();
  }
  CHECK(std::abs(now - kSecond - expected) < 50 * kMillisecond);
}

}  // namespace sea::test
