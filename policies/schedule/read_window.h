// How far to read ahead of a job that goes through a large file on the base from its start.
//
// The kernel keeps only one or two requests in flight for it. On a link that others keep full, each of those waits
// behind all of theirs, so the job gets a share in proportion to what it asks for at once.
#pragma once

#include <algorithm>
#include <cstdint>

#include "support/nanoseconds.h"

namespace sea::schedule {

class ReadWindow {
 public:
  // Up to here the file has been read, by the job or for it.
  [[nodiscard]] int64_t frontier() const { return frontier_; }
  // A job that gets nearly all that the link can give needs no help, and would only lose by what is read in vain.
  [[nodiscard]] bool is_useless() const { return gain_ > 0 && gain_ < kLeastGain; }
  [[nodiscard]] bool has_helped() const { return gain_ >= kLeastGain; }

  // The page cache now has the file up to `position`. Gives how many bytes to read from there, or 0.
  int64_t advance(int64_t position, Nanoseconds now) {
    if (first_look_ == kNotYet) first_look_ = now, first_position_ = frontier_ = position;
    if (position <= frontier_) return 0;
    frontier_ = position;
    if (position < kShowsAStream || is_useless()) return 0;
    if (gain_ == 0) {
      own_rate_ = rate(position - first_position_, now - first_look_);
      return kFirstWindow;
    }
    // If the job stops here, the window costs half as long as the job alone would have taken to get here.
    const double affordable = static_cast<double>(position) * std::min(gain_ / 2, kMostGrowth);
    return std::max(static_cast<int64_t>(std::min<double>(affordable, kLargestWindow)), kFirstWindow);
  }

  void note_window(int64_t bytes, Nanoseconds duration) {
    frontier_ += bytes;
    gain_ = rate(bytes, duration) / own_rate_;
  }

 private:
  static constexpr Nanoseconds kNotYet = -1;
  // More than the kernel reads for a header.
  static constexpr int64_t kShowsAStream = 384 << 10;
  static constexpr int64_t kFirstWindow = 2 << 20;
  static constexpr int64_t kLargestWindow = 32 << 20;
  static constexpr double kLeastGain = 2;
  static constexpr double kMostGrowth = 4;

  static double rate(int64_t bytes, Nanoseconds duration) {
    return static_cast<double>(bytes) / static_cast<double>(std::max<Nanoseconds>(duration, 1));
  }

  Nanoseconds first_look_ = kNotYet;
  int64_t first_position_ = 0;
  int64_t frontier_ = 0;
  double own_rate_ = 0;
  double gain_ = 0;  // how many times faster than the job's own reading the last window came; 0 before the first
};

}  // namespace sea::schedule
