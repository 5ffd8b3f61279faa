// Times single requests to a shared file system.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "table/table.h"
#include "uring_flusher/io/loop.h"

namespace sea::run {

// Blocks. It looks up a name that nobody has used, which no client can answer by itself. Nothing if that is refused.
std::optional<Nanoseconds> time_round_trip(const std::string& directory);

// The bases on network mounts. If there are none, the software that the job has run from such a mount.
std::vector<std::string> slow_roots(const view::Table& table);

// Keeps a few such times, for the first of those, from all through a run.
class BaseLatency {
 public:
  Task<> watch(mover::Loop& loop, const view::Table& table);
  // 0 if there is none yet.
  [[nodiscard]] Nanoseconds usual() const;

 private:
  std::vector<Nanoseconds> samples_;
};

}  // namespace sea::run
