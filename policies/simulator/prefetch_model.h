// Fetches inputs ahead of the job, by rule and by guess, within the limits that docs/prefetching.md gives.
#pragma once

#include "policies/schedule/read_streams.h"
#include "policies/simulator/tier_model.h"

namespace sea::simulator {

class PrefetchModel {
 public:
  PrefetchModel(RunModel& run, TierModel& tiers);

  Task<> follow_rules();
  // The job is about to open an input to read it. Gives whether a tier has the file.
  Task<bool> open(uint32_t entry);
  void note_bytes_read(int64_t bytes) { bytes_read_ += bytes; }

 private:
  using Streams = schedule::ReadStreams<uint32_t>;
  struct FetchRequest {
    uint32_t entry;
    bool is_speculative;
  };
  struct Name {
    std::string_view name;
    uint32_t entry;
  };

  [[nodiscard]] std::string_view name_of(uint32_t entry) const;
  [[nodiscard]] bool can_cache(uint32_t entry) const;
  [[nodiscard]] bool is_within_budget(int64_t size) const;
  [[nodiscard]] std::vector<Name> names_in(uint32_t directory) const;
  void add(uint32_t entry, bool is_speculative);
  Task<> work();
  Task<> fetch(uint32_t entry, bool is_speculative);
  Task<> transfer(uint32_t entry);
  Task<> read_ranges(uint32_t entry, const std::vector<RuleWord>& ranges);
  bool place(uint32_t entry);
  void end_filling(uint32_t entry);
  Task<> drop_later(uint32_t entry);
  Task<> list(uint32_t directory);

  void note_read(uint32_t entry, bool was_fetched);
  Task<> start(Streams::StreamPointer stream);
  Task<> start_next_directories(Streams::StreamPointer stream);
  void spend();

  RunModel& run_;
  TierModel& tiers_;
  int64_t budget_;
  Group workers_;
  Semaphore medium_files_{schedule::kMediumFetchesAtOnce};
  Semaphore large_files_;
  std::deque<FetchRequest> queue_;
  Streams streams_;
  uint64_t bytes_read_ = 0;
};

}  // namespace sea::simulator
