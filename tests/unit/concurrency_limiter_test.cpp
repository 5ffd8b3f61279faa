#include "policies/schedule/concurrency_limiter.h"

#include <fcntl.h>

#include "catch.h"
#include "uring_flusher/io/admission_queue.h"

namespace sea::test {
namespace {

using schedule::ConcurrencyLimiter;

// Keeps the limiter as full as it allows against a server that answers `capacity` requests at a time.
size_t depth_against(ConcurrencyLimiter& limiter, Nanoseconds latency, size_t capacity) {
  for (int round = 0; round < 200; ++round) {
    size_t started = 0;
    for (; limiter.next_start() == 0; ++started) limiter.note_start(0);
    for (size_t index = 0; index < started; ++index) {
      limiter.note_finish();
      limiter.note_latency(
          "sync", latency * static_cast<Nanoseconds>(std::max(started, capacity)) / static_cast<Nanoseconds>(capacity));
    }
  }
  return limiter.depth();
}

}  // namespace

TEST_CASE("depth grows while the base keeps up, backs off when it is overloaded, and recovers") {
  ConcurrencyLimiter limiter;
  CHECK(depth_against(limiter, 2 * kMillisecond, 1000) == ConcurrencyLimiter::kMostDepth);
  CHECK(depth_against(limiter, 2 * kMillisecond, 3) <= 15);
  CHECK(depth_against(limiter, 2 * kMillisecond, 1000) == ConcurrencyLimiter::kMostDepth);
  // Slow for everyone, with room to spare.
  CHECK(depth_against(limiter, 50 * kMillisecond, 1000) == ConcurrencyLimiter::kMostDepth);
}

TEST_CASE("caps spread requests and bytes over time") {
  const auto [caps, expected] =
      GENERATE(std::pair{schedule::Caps{0, 100}, 10 * kSecond}, std::pair{schedule::Caps{1 << 20, 100}, 250 * kSecond});
  ConcurrencyLimiter limiter;
  limiter.set_caps(caps);
  Nanoseconds now = kSecond;
  for (int request = 0; request <= 1000; ++request) {
    now = std::max(now, limiter.next_transfer());
    limiter.note_start(now);
    limiter.note_bytes(256 << 10, now);
    limiter.note_finish();
  }
  CHECK(std::abs(now - kSecond - expected) < 50 * kMillisecond);
}

TEST_CASE("under either cap, work that never ends keeps no other request waiting long") {
  using mover::Operation;
  const schedule::Caps caps = GENERATE(schedule::Caps{2 << 20, 0}, schedule::Caps{0, 50}, schedule::Caps{2 << 20, 50});
  Operation other = GENERATE(Operation{.kind = Operation::Kind::open, .name = "open", .flags = O_CREAT},
                             Operation{.kind = Operation::Kind::mkdir, .name = "mkdir"},
                             Operation{.kind = Operation::Kind::write, .name = "write", .size = 3});
  const Operation endless = GENERATE(Operation{.kind = Operation::Kind::write, .name = "write", .size = 1 << 20},
                                     Operation{.kind = Operation::Kind::unlink, .name = "remove"});
  CAPTURE(caps.bytes, caps.requests, other.name, endless.name);
  ConcurrencyLimiter limiter;
  limiter.set_caps(caps);
  mover::AdmissionQueue line{limiter};
  std::vector<Operation> crowd(24, endless);
  for (Operation& operation : crowd) line.add(operation);
  line.add(other);
  Nanoseconds now = kSecond;
  Operation* started = nullptr;
  for (int turn = 0; started != &other && turn < 30; ++turn) {
    now = std::max(now, line.next_start());
    started = line.take(now);
    REQUIRE(started != nullptr);
    limiter.note_finish();
    line.add(*started);
  }
  CHECK(started == &other);
  CHECK(now < 2 * kSecond);
}

TEST_CASE("small and large transfers share a cap on bandwidth evenly, and keep to it") {
  using mover::Operation;
  ConcurrencyLimiter limiter;
  limiter.set_caps({4 << 20, 0});
  mover::AdmissionQueue line{limiter};
  Operation small{.kind = Operation::Kind::write, .name = "write", .size = 32 << 10};
  Operation large{.kind = Operation::Kind::write, .name = "write", .size = 1 << 20};
  line.add(small);
  line.add(large);
  std::map<const Operation*, int64_t> sent;
  for (Nanoseconds now = kSecond; now < 11 * kSecond; now = std::max(now, line.next_start())) {
    Operation* started = line.take(now);
    REQUIRE(started != nullptr);
    sent[started] += started->size;
    limiter.note_finish();
    line.add(*started);
  }
  CHECK(std::abs(sent[&small] - (20 << 20)) <= 1 << 20);
  CHECK(std::abs(sent[&large] - (20 << 20)) <= 1 << 20);
}

}  // namespace sea::test
