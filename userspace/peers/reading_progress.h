// Decides, from how this node's job goes through a large input, how much of it other nodes should fetch.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "support/nanoseconds.h"

namespace sea::peers {

inline constexpr Nanoseconds kLongestStandstill = 150 * kMillisecond;

// The others may run a sample ahead of the job, so that they do not fetch the rest of a file of which it wants only the
// first part. They get all of it once it is cheaper to finish, or if the job is so much slower than the base that they
// would keep waiting for it.
class ReadingProgress {
 public:
  ReadingProgress(int64_t size, Nanoseconds now) : size_{size}, started_at_{now} {}

  // What the job must have read before the others get anything.
  [[nodiscard]] int64_t sample() const { return std::min(std::clamp(size_ / 16, kLeastSample, kLargestSample), size_); }
  [[nodiscard]] bool allows(int64_t offset) const { return reached_ >= sample() && offset < reached_ + sample(); }
  [[nodiscard]] bool allows_all() const { return reached_ > size_ / 2 + sample() / 2 || held_up_ > kLongestHoldUp; }
  [[nodiscard]] bool has_just_stopped(Nanoseconds now) const {
    return stopped_at_ && now < *stopped_at_ + kLongestStandstill;
  }

  void note_reached(int64_t end, Nanoseconds now) {
    if (end <= reached_) return;
    reached_ = end;
    moved_at_ = now;
  }
  // A node has had to wait for a later part, and the job has gone on.
  void note_held_up(Nanoseconds asked_at, Nanoseconds now) {
    held_up_ += now - std::max(asked_at, std::exchange(held_until_, now));
  }
  // Whether a node that has waited since `asked_at` should give up. A job that takes seconds over a sample is not
  // waiting for the base.
  [[nodiscard]] bool is_hopeless(Nanoseconds asked_at, Nanoseconds now) const {
    return now > std::max(asked_at, moved_at_) + kLongestStandstill || now > asked_at + kLongestSampling;
  }
  // Gives the time that the others have lost.
  Nanoseconds stop(Nanoseconds asked_at, Nanoseconds now) {
    return now - (std::exchange(stopped_at_, now) ? asked_at : started_at_);
  }

 private:
  static constexpr int64_t kLeastSample = 512 << 10;
  static constexpr int64_t kLargestSample = 32 << 20;
  static constexpr Nanoseconds kLongestHoldUp = 2 * kLongestStandstill;
  static constexpr Nanoseconds kLongestSampling = 2 * kSecond;

  int64_t size_;
  Nanoseconds started_at_;
  Nanoseconds moved_at_ = 0;
  int64_t reached_ = 0;
  Nanoseconds held_up_ = 0;
  Nanoseconds held_until_ = 0;
  std::optional<Nanoseconds> stopped_at_;
};

// A job that reads a part of each of many files must not be held up at each. After a few short waits in vain, they take
// at most a twentieth of the time.
class WaitingBudget {
 public:
  [[nodiscard]] bool allows(Nanoseconds now) const { return now >= paid_at_ - kShare * kAtOnce; }
  void spend(Nanoseconds lost, Nanoseconds now) {
    paid_at_ = std::max(paid_at_, now) + kShare * std::min(lost, kLargestLoss);
  }

 private:
  static constexpr int64_t kShare = 20;
  static constexpr Nanoseconds kAtOnce = 5 * kLongestStandstill / 2;
  static constexpr Nanoseconds kLargestLoss = 5 * kSecond;

  Nanoseconds paid_at_ = 0;
};

}  // namespace sea::peers
