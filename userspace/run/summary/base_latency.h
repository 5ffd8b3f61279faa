// Times single requests to a shared file system.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uring_flusher/io/loop.h"

namespace sea::run {

// Blocks. It looks up a name that nobody has used, which no client can answer by itself. Nothing if that is refused.
std::optional<Nanoseconds> time_round_trip(const std::string& directory);

// Keeps a few such times from all through a run.
class BaseLatency {
 public:
  Task<> watch(mover::Loop& loop, std::string base);
  // 0 if there is none yet.
  [[nodiscard]] Nanoseconds usual() const;

 private:
  std::vector<Nanoseconds> samples_;
};

}  // namespace sea::run
