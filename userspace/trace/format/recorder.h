// Stands between a collector and the trace's file, for the work that both collectors would otherwise do.
#pragma once

#include "trace/format/path_resolver.h"
#include "trace/format/trace_file.h"

namespace sea::trace {

class Recorder {
 public:
  // `environment` is the job's, as NAME=VALUE.
  Recorder(TraceWriter& writer, Beginning beginning, const std::vector<std::string>& environment);

  void record(Event event);

  [[nodiscard]] uint64_t events() const { return events_; }
  [[nodiscard]] uint64_t lost_events() const { return lost_events_; }

 private:
  bool is_wanted(PathCall& call);
  void look_for_variables(const std::string& path);

  TraceWriter& writer_;
  std::vector<std::string> bases_;
  PathResolver resolver_;
  std::vector<Variable> unseen_variables_;
  uint64_t paths_searched_ = 0;
  uint64_t events_ = 0;
  uint64_t lost_events_ = 0;
};

// Whether a variable could name a job's data, and its value is a word in these relative paths.
bool shows_in(const Variable& variable, std::string_view paths);

// Whether a path leads into /proc, /sys or /dev, where nothing is stored. /dev/shm does not.
bool is_virtual(std::string_view path);

}  // namespace sea::trace
