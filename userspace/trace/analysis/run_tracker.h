// For a job that was traced in a run: what each tier and the base served, and what went around the view.
#pragma once

#include <map>
#include <unordered_map>

#include "trace/analysis/process_tracker.h"

namespace sea::trace {

class RunTracker {
 public:
  RunTracker(Analysis& analysis, ProcessTracker& processes) : analysis_{analysis}, processes_{processes} {}

  void add(const Beginning& beginning);
  // The times in these count from the job's start.
  void add(const Open& open);
  void add(const Use& use);
  void add(const PathCall& call);
  void finish();

 private:
  // Null for a place that is not the run's.
  Service* service_at(uint32_t place);
  void note_bypass(const std::string& path, uint32_t process, Nanoseconds time, bool changes);

  Analysis& analysis_;
  ProcessTracker& processes_;
  std::unordered_map<Inode, uint32_t, InodeHash> places_;
  std::map<std::pair<std::string, uint32_t>, Bypass> bypasses_;  // by path and program
};

}  // namespace sea::trace
