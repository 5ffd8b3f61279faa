// Room that the runs on a node share, whoever their users are, with no daemon and no file.
//
// Each run tells the others what it uses by the length of a read lock on the root directory, at an offset that stands
// for the room. Anyone may take and see such a lock, it hinders nobody, and it goes with its process however that ends.
#pragma once

#include <span>
#include <vector>

#include "run/tiers/places.h"
#include "support/fd.h"

namespace sea::run {

// The part of `room` for a run that uses `own`, beside runs that use `others`. The parts of all add up to the room.
// Each run may double what it uses, as far as an equal part allows, and those that want more share what is left.
int64_t fair_part(int64_t room, int64_t own, std::span<const int64_t> others);

class SharedRoom {
 public:
  explicit SharedRoom(const TierChoice& tier);

  // Tells the other runs what this one uses, and gives the most that it may.
  int64_t budget(int64_t used);
  [[nodiscard]] bool has_met_others() const { return has_met_others_; }

 private:
  void tell(int64_t used) const;
  void find_others(off_t start, off_t end, std::vector<int64_t>& found) const;

  TierChoice tier_;
  Fd root_;
  off_t room_start_ = 0;
  off_t own_start_ = 0;
  bool has_met_others_ = false;
};

}  // namespace sea::run
