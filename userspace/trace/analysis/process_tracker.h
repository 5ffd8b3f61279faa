// Follows a trace's processes, and the programs that they run.
#pragma once

#include <unordered_map>

#include "trace/analysis/analysis.h"

namespace sea::trace {

// Where a path is.
struct Whereabouts {
  bool managed = false;
  bool shared = false;
};

class ProcessTracker {
 public:
  explicit ProcessTracker(Analysis& analysis) : analysis_{analysis} {}

  // The times in these count from the job's start.
  void add(const Fork& fork);
  void add(const Exec& exec);
  void add(const Exit& exit);
  // The index of the latest process with this id, which is added if there is none.
  uint32_t index_of(uint32_t id, Nanoseconds time);
  void charge(uint32_t index, const Traffic& traffic, Whereabouts where);
  void finish();

 private:
  uint32_t program_named(const std::string& name);

  Analysis& analysis_;
  std::unordered_map<uint32_t, uint32_t> processes_;
  std::unordered_map<std::string, uint32_t> programs_;
};

// "mrcalc", or "python3 fit.py".
std::string program_name(const std::vector<std::string>& arguments);

}  // namespace sea::trace
