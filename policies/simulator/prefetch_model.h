// Fetches inputs ahead of the job, by rule and by guess, within the limits that docs/prefetching.md gives.
#pragma once

#include <list>

#include "policies/simulator/tier_model.h"

namespace sea::simulator {

class PrefetchModel {
 public:
  PrefetchModel(RunModel& run, TierModel& tiers);

  Task<> follow_rules();
  // The job is about to open an input to read it. Gives whether it has a copy for that.
  Task<bool> open(uint32_t entry);
  void note_bytes_read(int64_t bytes) { read_since_open_ += bytes; }

 private:
  // The files with one suffix in one directory.
  struct Series {
    uint32_t directory;
    std::string_view suffix;
    std::string_view latest;
    uint32_t opened = 0;
    bool has_begun = false;
    std::deque<uint32_t> untried;
  };

  [[nodiscard]] std::string_view name_of(uint32_t entry) const;
  [[nodiscard]] bool can_copy(uint32_t entry) const;
  [[nodiscard]] bool is_within_budget(int64_t size) const;
  void add(uint32_t entry, bool is_guess);
  Task<> work();
  Task<> fetch(uint32_t entry, bool is_guess);
  Task<> transfer(uint32_t entry);
  Task<> warm(uint32_t entry, const std::vector<RuleWord>& ranges);
  bool place(uint32_t entry);
  void end_arrival(uint32_t entry);
  Task<> drop_later(uint32_t entry);
  Task<> list(uint32_t directory);

  Series& bring_forward(uint32_t directory, std::string_view suffix);
  void learn_from(uint32_t entry, bool was_fetched);
  Task<> begin(uint32_t directory, std::string_view suffix);
  Task<> begin_beside(uint32_t directory, std::string_view suffix);
  void guess();

  RunModel& run_;
  TierModel& tiers_;
  int64_t budget_ = 0;
  Group workers_;
  Gate medium_files_;
  Gate large_files_;
  std::deque<std::pair<uint32_t, bool>> queue_;  // with whether it is a guess
  std::list<Series> series_;                     // the latest first
  int64_t file_allowance_;
  int64_t byte_allowance_;
  int64_t read_since_open_ = 0;
};

}  // namespace sea::simulator
