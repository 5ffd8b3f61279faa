// When and how the job's files travel to the base: after the delay, at checkpoints, for lack of room, and at the end.
#pragma once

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
  Task<> hand_over(uint32_t entry);
  Task<> make_on_base(uint32_t directory, size_t depth = 0);
  Task<> finish();

 private:
  struct Alarm {
    Nanoseconds time;
    uint32_t entry;
    uint32_t changes;
  };
  // All of a line's alarms are set equally far ahead, so they are in order.
  struct AlarmLine {
    std::deque<Alarm> alarms;
    bool is_watched = false;
  };

  void set_alarm(AlarmLine& line, uint32_t entry, Nanoseconds delay);
  Task<> watch(AlarmLine& line);
  void mark_saved(uint32_t entry);
  [[nodiscard]] bool is_timely(uint32_t entry) const;
  void enqueue(uint32_t entry);
  void enqueue_interleaved(const std::vector<uint32_t>& entries);
  Task<> work();
  Task<> save(uint32_t entry);
  Task<bool> publish(uint32_t entry);
  Task<> pack_all();
  Task<> pack(uint32_t directory, int64_t bytes);

  RunModel& run_;
  TierModel& tiers_;
  Group workers_;
  AlarmLine delayed_;
  AlarmLine checkpoints_;
  std::deque<uint32_t> queue_;
  std::set<std::pair<Nanoseconds, uint32_t>> unsaved_;  // oldest first
  bool has_deferred_ = false;
  bool has_changed_base_ = false;
};

}  // namespace sea::simulator
