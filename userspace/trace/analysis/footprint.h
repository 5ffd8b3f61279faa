// Adds up the room that a job's files take over time.
#pragma once

#include "trace/analysis/analysis.h"

namespace sea::trace {

class FootprintTracker {
 public:
  // From `time` on, the file takes `bytes`, of which only mappings explain `mapped`. Times may come in any order.
  void note(uint32_t file, Nanoseconds time, uint64_t bytes, uint64_t mapped);
  void finish(Analysis& analysis);

 private:
  struct Sample {
    Nanoseconds time = 0;
    uint64_t bytes = 0;
    uint64_t mapped = 0;
    uint32_t file = 0;
  };
  std::vector<Sample> samples_;
  uint32_t files_ = 0;
};

}  // namespace sea::trace
