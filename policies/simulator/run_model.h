// What the models of Sea's parts share, as the real parts share the run's table.
#pragma once

#include "policies/simulator/base_model.h"

namespace sea::simulator {

inline constexpr size_t kFilesInFlight = schedule::ConcurrencyLimiter::kMostDepth;
inline constexpr Nanoseconds kListingsTrustedFor = 1500 * kMillisecond;
inline constexpr uint8_t kNoTier = UINT8_MAX;

struct FileState {
  uint8_t tier = kNoTier;
  bool on_base = false;
  bool is_pre_existing = false;  // the base had it, or what it replaced, before the job
  bool is_dirty = false;
  bool is_removed = false;
  bool is_queued = false;  // for the mover
  bool is_flushing = false;
  bool is_spilling = false;
  bool has_writer = false;
  bool has_been_read = false;  // since it was last written
  bool was_opened = false;     // on the base
  bool is_cache_file = false;  // prefetched, or on its way
  bool is_unused = false;      // a read-cache file that the job has yet to open
  bool is_filling = false;     // and the job would wait for it
  bool is_speculative = false;
  schedule::FlushPriority priority{};  // while it is dirty
  uint8_t misses = 0;                  // in this directory, since it was listed
  uint32_t changes = 0;
  int64_t charged = 0;
  Nanoseconds dirty_since = 0;
  Nanoseconds touched_at = 0;
  Nanoseconds next_look = schedule::kNever;
  Nanoseconds listed_until = 0;
  Semaphore flushing;
  WaitList filled;
};

struct RunModel {
  Clock& clock;
  BaseModel& base;
  const Workload& workload;
  const Plan& plan;
  const Settings& settings;
  Outcome& outcome;
  std::vector<FileState> files;  // by entry
  size_t transfers_in = 0;       // of the prefetcher, under way
  bool is_ending = false;

  [[nodiscard]] const Decision& decision_of(uint32_t entry) const { return plan.decisions[base.path_of(entry)]; }
  [[nodiscard]] Action action_of(uint32_t entry) const {
    const Action action = decision_of(entry).action;
    if (!stays_local(action)) return action;
    return files[entry].is_pre_existing || (action == Action::pack && !is_packed(entry)) ? Action::flush
                                                                                         : Action::scratch;
  }
  [[nodiscard]] bool is_packed(uint32_t entry) const {
    const Decision& decision = decision_of(entry);
    return decision.action == Action::pack &&
           (!decision.is_top_of_pack || workload.entries[entry].type == Entry::directory);
  }
};

}  // namespace sea::simulator
