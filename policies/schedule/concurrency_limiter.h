// Decides how hard the mover may press on the base, which others share.
//
// The depth follows the base's latency. While answers come about as fast as they ever did it grows, and once they take
// several times as long, requests are only queueing at the server, so it shrinks. The user's caps come on top.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "policies/schedule/flush_timing.h"

namespace sea::schedule {

// Each is for one second; 0 means no cap.
struct Caps {
  int64_t bytes = 0;
  int64_t requests = 0;
};

class ConcurrencyLimiter {
 public:
  static constexpr size_t kLeastDepth = 8;
  static constexpr size_t kMostDepth = 128;

  void set_caps(Caps caps) { caps_ = caps; }
  [[nodiscard]] size_t depth() const { return depth_; }
  // When the next request may start. kNever: not before another has finished.
  [[nodiscard]] Nanoseconds next_start() const;
  // The same for one that carries data.
  [[nodiscard]] Nanoseconds next_transfer() const;
  [[nodiscard]] bool has_caps() const { return caps_.bytes > 0 || caps_.requests > 0; }
  [[nodiscard]] bool caps_bytes() const { return caps_.bytes > 0; }

  void note_start(Nanoseconds now);
  // For a transfer whose size was not known in advance, it may come late.
  void note_bytes(int64_t bytes, Nanoseconds now);
  void note_finish() { --in_flight_; }
  // Only for kinds of request that always go to the server and do not wait for each other.
  void note_latency(std::string_view kind, Nanoseconds latency);

 private:
  struct Latencies {
    std::vector<Nanoseconds> recent;
    Nanoseconds unloaded = 0;
  };

  Caps caps_;
  size_t depth_ = 64;
  size_t in_flight_ = 0;
  bool was_full_ = false;
  Nanoseconds bytes_paid_at_ = 0;
  Nanoseconds requests_paid_at_ = 0;
  std::map<std::string_view, Latencies> latencies_;
};

}  // namespace sea::schedule
