// When and how the job's files travel to the base: when they are due, for lack of room, and at the end.
#pragma once

#include <array>
#include <set>

#include "policies/simulator/tier_model.h"

namespace sea::simulator {

class MoverModel {
 public:
  MoverModel(RunModel& run, TierModel& tiers) : run_{run}, tiers_{tiers}, workers_{run.clock} {}

  // The job has changed a local file or directory.
  void note_change(uint32_t entry);
  // It has another name, and so perhaps another action.
  void note_rename(uint32_t entry);
  void note_removal(uint32_t entry);

  // Sends closed files to the base until the tier has more than this much room. False if that cannot be had.
  Task<bool> spill(uint8_t tier, int64_t bytes);
  // Makes the entry the base's, whoever has it open.
  Task<> flush_and_evict(uint32_t entry);
  Task<> make_on_base(uint32_t directory, size_t depth = 0);
  Task<> finish();

 private:
  using Mark = std::pair<Nanoseconds, uint32_t>;  // when the job made a change, and to which entry

  void consider(uint32_t entry);
  Task<> consider_at(uint32_t entry, Nanoseconds time);
  void mark_clean(uint32_t entry);
  void release_removals();
  std::set<Mark>& dirty(schedule::FlushPriority priority) { return dirty_[static_cast<size_t>(priority)]; }
  void enqueue(uint32_t entry);
  void enqueue_interleaved(const std::vector<uint32_t>& entries);
  Task<> work();
  Task<> flush(uint32_t entry);
  Task<bool> write_temporary(uint32_t entry, int64_t bytes, FunctionRef<bool()> wanted);
  Task<bool> publish(uint32_t entry);
  Task<> pack_all();
  Task<> pack(uint32_t directory, int64_t bytes);

  RunModel& run_;
  TierModel& tiers_;
  Group workers_;
  std::deque<uint32_t> queue_;
  std::array<std::set<Mark>, 3> dirty_;       // files by priority, oldest first
  std::array<std::deque<Mark>, 2> removals_;  // that wait: of what the run made, and of what was there before
  bool has_changed_base_ = false;
};

}  // namespace sea::simulator
