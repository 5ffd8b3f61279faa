// Replays a traced job on a model of the base, with and without a model of Sea. Nothing here has a side effect.
#pragma once

#include <span>
#include <vector>

#include "policies/rules/policy.h"
#include "policies/simulator/workload.h"

namespace sea::simulator {

struct BaseSpeed {
  Nanoseconds latency = 0;  // of one request
  int64_t bandwidth = 1;    // bytes a second, shared by all
};

// All that `sea run` is told, but for the rules.
struct Settings {
  std::vector<int64_t> tiers;  // budgets, fastest first
  policy::FlushSettings flush;
  int64_t prefetch_budget = 0;
  bool guesses = true;
  policy::Limits limits;
  bool rules_are_learned = false;

  static Settings of(const policy::Policy& policy, std::vector<int64_t> tiers);
};

struct Outcome {
  Nanoseconds time = 0;      // until all is on the base
  Nanoseconds job_time = 0;  // without the final flush
  uint64_t round_trips = 0;
  int64_t bytes_read = 0;  // from the base
  int64_t bytes_written = 0;
  std::vector<int64_t> peaks;  // of each tier
  int64_t bytes_prefetched = 0;
  int64_t bytes_prefetched_in_vain = 0;
  int64_t bytes_spilled = 0;  // sent to the base early, or written there, for lack of room
  int64_t files_saved = 0;    // by packing
  int64_t bytes_saved = 0;    // by narrowing and ranges; no trace says how well files compress
};

// What the rules make of a workload. It is the same for any settings.
struct Plan {
  std::vector<Decision> decisions;                   // by path
  std::vector<uint32_t> prefetched;                  // entries, in the order in which the rules ask for them
  std::map<uint32_t, std::vector<RuleWord>> ranges;  // by rule, for those that have any
  std::vector<std::vector<uint32_t>> contents;       // of each entry before the job, by name
};

class Simulator {
 public:
  // The workload must outlive this.
  Simulator(const Workload& workload, std::span<const RuleWord> rules, BaseSpeed speed);

  [[nodiscard]] Outcome without_sea() const;
  [[nodiscard]] Outcome with_sea(const Settings& settings) const;
  [[nodiscard]] bool has_files_to_prefetch() const { return !plan_.prefetched.empty(); }

 private:
  const Workload& workload_;
  BaseSpeed speed_;
  Plan plan_;
};

// What the model charges for making an empty file under a new name and removing it. A probe that times those two
// calls divides by this, so that a base which needs fewer or more requests for them is still given its true cost.
int requests_to_create_and_remove();

}  // namespace sea::simulator
