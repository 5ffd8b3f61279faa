// The requests that the limiter has yet to let through, and which of them goes next.
//
// Files that are under way go before new ones, whose creation may only queue for their directory, but never so far that
// one large file keeps all others out. Under a cap on bandwidth, only requests that carry data wait for it, and small
// transfers share it evenly with large ones.
#pragma once

#include <deque>

#include "policies/schedule/concurrency_limiter.h"
#include "uring_flusher/io/engine.h"

namespace sea::mover {

class AdmissionQueue {
 public:
  explicit AdmissionQueue(schedule::ConcurrencyLimiter& limiter) : limiter_{limiter} {}

  void add(Operation& operation);
  // One that may start now, charged to the limiter, or null.
  Operation* take(Nanoseconds now);
  // When take() may next have one. kNever: not before one has been added, or has finished.
  [[nodiscard]] Nanoseconds next_start() const;
  void clear();

 private:
  using Queue = std::deque<Operation*>;

  Queue* choose(Nanoseconds now);

  schedule::ConcurrencyLimiter& limiter_;
  Queue continuing_;
  Queue creating_;
  // These two are filled only under a cap on bandwidth.
  Queue small_transfers_;
  Queue large_transfers_;
  bool is_transfers_turn_ = false;
  int64_t owed_to_small_ = 0;
  size_t since_last_creation_ = 0;
};

}  // namespace sea::mover
