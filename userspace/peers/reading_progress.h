// Decides, from how this node's job goes through a large input, how much of it other nodes should fetch.
#pragma once

#include <algorithm>

#include "support/nanoseconds.h"

namespace sea::peers {

inline constexpr Nanoseconds kLongestStandstill = 150 * kMillisecond;

// Each step of the job's lets the others run a sample ahead. So a job that computes as it reads does not slow them, and
// one that wants only the first part of the file does not have them fetch the rest.
class ReadingProgress {
 public:
  ReadingProgress(int64_t size, Nanoseconds now) : size_{size}, started_at_{now} {}

  // What the job must have read before the others get anything.
  [[nodiscard]] int64_t sample() const { return std::min(std::clamp(size_ / 16, kLeastSample, kLargestSample), size_); }
  [[nodiscard]] bool allows(int64_t offset) const { return offset < credit_; }
  [[nodiscard]] bool allows_all() const { return credit_ >= size_; }
  [[nodiscard]] bool has_stopped() const { return has_stopped_; }

  void note_reached(int64_t end, Nanoseconds now) {
    if (end <= reached_) return;
    reached_ = end;
    moved_at_ = now;
    has_stopped_ = false;
    if (end >= sample()) credit_ = std::max(credit_, end) + sample();
    // Past the middle, it is cheaper to finish.
    if (credit_ > size_ / 2 + sample()) credit_ = size_;
  }
  // Whether a node that has waited since `asked_at` should give up. A job that takes seconds over a sample is not
  // waiting for the base.
  [[nodiscard]] bool is_hopeless(Nanoseconds asked_at, Nanoseconds now) const {
    return now > std::max(asked_at, moved_at_) + kLongestStandstill || now > asked_at + kLongestSampling;
  }
  // Gives the time that the others have lost.
  Nanoseconds stop(Nanoseconds now) { return has_stopped_ = true, now - started_at_; }

 private:
  static constexpr int64_t kLeastSample = 512 << 10;
  static constexpr int64_t kLargestSample = 32 << 20;
  static constexpr Nanoseconds kLongestSampling = 2 * kSecond;

  int64_t size_;
  Nanoseconds started_at_;
  Nanoseconds moved_at_ = 0;
  int64_t reached_ = 0;
  int64_t credit_ = 0;
  bool has_stopped_ = false;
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
