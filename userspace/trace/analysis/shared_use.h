// How much of a job's length went to shared storage, and where.
#pragma once

#include "trace/analysis/analysis.h"

namespace sea::trace {

// Less time than this, or than a tenth of the job, is not worth a user's attention.
inline bool is_noticeable_in(Nanoseconds length, Nanoseconds time) {
  return time >= std::max(250 * kMillisecond, length / 10);
}
inline bool is_noticeable(const Analysis& analysis, Nanoseconds time) {
  return is_noticeable_in(analysis.duration, time);
}

class SharedUse {
 public:
  // `analysis` must outlive this.
  explicit SharedUse(const Analysis& analysis);

  // The part of the job's length that some time in calls on storage stands for. Processes wait side by side.
  [[nodiscard]] Nanoseconds of_length(Nanoseconds time) const;
  // Of the shared directories in `bases`. Null if none has any of it.
  [[nodiscard]] const Directory* busiest(Nanoseconds (*measure)(const Waits&)) const;

  std::vector<std::string> bases;  // for `sea run`: the trace's, and `added`
  std::vector<std::string> added;  // on network mounts that cost the job a noticeable time
  Nanoseconds added_time = 0;
  Waits waits;                        // on shared storage, where all outside `bases` counts as `other`
  Nanoseconds slowest_directory = 0;  // the largest `small_kept` of one
  uint64_t bytes_mapped = 0;          // of files on shared storage
  Nanoseconds idle = 0;               // of the job's length, in which all processes slept, and none on a file

 private:
  void measure_length(const Analysis& analysis);
  void add_mount(const Analysis& analysis, const Storage& mount);

  std::vector<const Directory*> directories_;
  double length_per_time_ = 0;
};

}  // namespace sea::trace
