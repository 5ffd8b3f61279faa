#include "uring_flusher/schedule/change_order.h"

#include <algorithm>

#include "policies/schedule/flush_timing.h"

namespace sea::mover {

Nanoseconds ChangeOrder::cleared_until(schedule::Destruction kind, Nanoseconds floor) const {
  Nanoseconds oldest = schedule::kNever;
  for (size_t list = 0; list < dirty_.size(); ++list) {
    if (!dirty_[list].empty() && schedule::must_precede(static_cast<schedule::Pending>(list), kind))
      oldest = std::min<Nanoseconds>(oldest, dirty_[list].first().time);
  }
  return oldest <= floor && schedule::follows_deleted_files(kind) ? 0 : oldest;
}

std::optional<TimeMark> ChangeOrder::first_cleared(schedule::Destruction kind, Nanoseconds floor) const {
  const TimerQueue& parked = parked_[static_cast<size_t>(kind)];
  if (parked.empty() || parked.first().time >= cleared_until(kind, floor)) return {};
  return parked.first();
}

}  // namespace sea::mover
