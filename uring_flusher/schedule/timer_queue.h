// Serials in order of time.
#pragma once

#include "table/ref.h"
#include "uring_flusher/schedule/sorted_runs.h"

namespace sea::mover {

struct TimeMark {
  view::Unpadded<Nanoseconds> time;
  uint32_t serial;

  [[nodiscard]] std::pair<Nanoseconds, uint32_t> key() const { return {time, serial}; }
};

using TimerQueue = SortedRuns<TimeMark>;

}  // namespace sea::mover
