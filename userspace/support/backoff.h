// The pauses between tries of something that may work later.
#pragma once

#include <algorithm>
#include <utility>

#include "support/sys.h"

namespace sea {

class Backoff {
 public:
  // Each pause is twice the one before, up to `longest`.
  Backoff(Nanoseconds first, Nanoseconds longest, Nanoseconds timeout = INT64_MAX)
      : pause_{first}, longest_{longest}, timeout_{timeout}, started_{timeout == INT64_MAX ? 0 : sys::now()} {}

  [[nodiscard]] bool has_timed_out() const { return timeout_ != INT64_MAX && sys::now() - started_ >= timeout_; }
  Nanoseconds next_pause() { return std::exchange(pause_, std::min(2 * pause_, longest_)); }
  // Blocks for the next pause. False, at once, if the time is up.
  bool wait() { return !has_timed_out() && (sys::sleep(next_pause()), true); }
  // There has been progress, so the time counts from now.
  void restart_timeout() { started_ = sys::now(); }

 private:
  Nanoseconds pause_;
  Nanoseconds longest_;
  Nanoseconds timeout_;
  Nanoseconds started_;
};

}  // namespace sea
