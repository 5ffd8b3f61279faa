// How much memory the job may use. A tier in memory counts against the same limit.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sea::run {

struct MemoryLimit {
  std::string source;  // for people
  int64_t limit;
  int64_t in_use;     // that the kernel cannot reclaim; includes every tier in memory, ours or not
  bool kills = true;  // false for the node's own memory

  [[nodiscard]] int64_t spare() const { return limit - in_use; }
};

// Every limit that applies: the node's, each control group's (v1 and v2), and Slurm's.
// SEA_SYSTEM_ROOT, for tests, is put before the paths of /proc and /sys.
std::vector<MemoryLimit> memory_limits();

// What a tier in memory gets if the user names no size.
int64_t default_memory_budget(const std::vector<MemoryLimit>& limits);
// What a tier that holds `used` bytes may grow to now. Less than `used` if it should give memory back.
int64_t affordable_budget(const std::vector<MemoryLimit>& limits, int64_t used, bool sized_by_user);

}  // namespace sea::run
