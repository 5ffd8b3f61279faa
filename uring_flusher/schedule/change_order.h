// Which removals and replacements must still wait for which dirty files, by the rule in
// policies/schedule/flush_order.h. Each dirty file is listed by the time of its oldest change, and a removal or a
// replacement is parked until no file that must precede it is older. That stands for all the edges between them, of
// which there could be billions.
#pragma once

#include <array>
#include <optional>

#include "policies/schedule/flush_order.h"
#include "uring_flusher/schedule/timer_queue.h"

namespace sea::mover {

class ChangeOrder {
 public:
  // The files that the base lacks, by when they became dirty.
  TimerQueue& dirty(schedule::Pending kind) { return dirty_[static_cast<size_t>(kind)]; }
  // The changes that wait for them, by when the job made them.
  TimerQueue& parked(schedule::Destruction kind) { return parked_[static_cast<size_t>(kind)]; }

  // What the job gave up before this time need wait no longer. A file that some such change was waiting for was last
  // deleted at `floor`.
  [[nodiscard]] Nanoseconds cleared_until(schedule::Destruction kind, Nanoseconds floor) const;
  // A parked change that need wait no longer. It stays parked.
  [[nodiscard]] std::optional<TimeMark> first_cleared(schedule::Destruction kind, Nanoseconds floor) const;
  // When the oldest of all the dirty files became so.
  [[nodiscard]] Nanoseconds oldest() const { return cleared_until(schedule::Destruction::removal, -1); }

  static constexpr std::array kDestructions{schedule::Destruction::replacement, schedule::Destruction::removal,
                                            schedule::Destruction::cleanup};

 private:
  std::array<TimerQueue, 4> dirty_;
  std::array<TimerQueue, 4> parked_;
};

}  // namespace sea::mover
