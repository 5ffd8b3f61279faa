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

// What the job asked Slurm for on this node. Each is 0 if that is not known.
struct Request {
  int64_t memory = 0;
  int64_t cpus = 0;
};
Request slurm_request();

// The number after `name` in a file of "name number" lines.
int64_t field_of(const std::string& text, const std::string& name);

// Every limit that applies: the node's, each control group's (v1 and v2), and Slurm's.
// SEA_SYSTEM_ROOT, for tests, is put before the paths of /proc and /sys.
// `held_by_run` is what the job and its tiers hold now, for a limit that keeps no count of its own.
std::vector<MemoryLimit> memory_limits(int64_t held_by_run = 0);

// What a tier in memory gets if the user names no size.
int64_t default_memory_budget(const std::vector<MemoryLimit>& limits);
// The same for a job that is not expected to need more than `job_bound`.
int64_t predicted_memory_budget(const std::vector<MemoryLimit>& limits, int64_t job_bound);
// What a tier that holds `used` bytes may grow to now. Less than `used` if it should give memory back.
int64_t affordable_budget(const std::vector<MemoryLimit>& limits, int64_t used, bool sized_with_knowledge);

}  // namespace sea::run
