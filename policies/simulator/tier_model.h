// The room in a run's tiers, and which files can go to make more.
#pragma once

#include <deque>

#include "policies/schedule/space_limits.h"
#include "policies/simulator/run_model.h"

namespace sea::simulator {

inline constexpr int64_t kBlock = 4096;

class TierModel {
 public:
  explicit TierModel(RunModel& run);

  [[nodiscard]] uint8_t count() const { return static_cast<uint8_t>(tiers_.size()); }
  [[nodiscard]] int64_t capacity(uint8_t tier) const { return run_.settings.tiers[tier]; }
  [[nodiscard]] int64_t room_in(uint8_t tier) const { return capacity(tier) - tiers_[tier].used; }
  // The first, or kNoTier.
  [[nodiscard]] uint8_t with_room(int64_t bytes, uint8_t first = 0) const;
  // What a file of this size takes.
  static int64_t footprint(int64_t size);

  void put(uint32_t entry, uint8_t tier, int64_t size);
  void drop(uint32_t entry);
  // The base has what this file holds.
  void note_clean(uint32_t entry);
  void note_fetched(uint32_t entry);
  void note_used(uint32_t entry);
  // Drops clean files, oldest first, until there is this much room.
  void evict_clean(uint8_t tier, int64_t room);
  // The same, and then read-cache files that the job has yet to open, newest first.
  void evict(uint8_t tier, int64_t room);

  [[nodiscard]] int64_t unused_bytes() const { return unused_bytes_; }
  WaitList fewer_unused;
  WaitList more_room;

 private:
  struct Tier {
    int64_t used = 0;
    std::deque<uint32_t> clean;  // these two may name files that are so no longer
    std::vector<uint32_t> unused;
  };
  void forget_unused(uint32_t entry);

  RunModel& run_;
  std::vector<Tier> tiers_;
  int64_t unused_bytes_ = 0;
};

}  // namespace sea::simulator
