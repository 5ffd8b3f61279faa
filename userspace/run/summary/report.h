// A run in figures, for the summary, `--stats` and `sea status`.
#pragma once

#include <bit>
#include <set>
#include <string>
#include <vector>

#include "table/table.h"

namespace sea::run {

struct RunReport {
  struct Tier {
    std::string path;
    int64_t budget;
    int64_t used;
    int64_t peak;
  };

  std::string directory;
  std::string command;
  int supervisor = 0;
  int64_t started_at = 0;
  std::vector<std::string> bases;
  std::vector<Tier> tiers;
  bool writes_through = false;
  uint64_t files_created = 0;
  uint64_t files_flushed = 0;
  uint64_t bytes_flushed = 0;
  uint64_t files_never_sent = 0;
  uint64_t bytes_never_sent = 0;
  uint64_t files_written_through = 0;
  uint64_t files_evicted = 0;
  uint64_t names_removed = 0;
  uint64_t files_prefetched = 0;
  uint64_t bytes_prefetched = 0;
  uint64_t prefetched_files_used = 0;
  uint64_t prefetched_bytes_used = 0;
  uint64_t files_copied_on_use = 0;
  uint64_t copies_opened = 0;
  uint64_t files_from_cache = 0;
  uint64_t bytes_from_cache = 0;
  uint64_t bytes_appended = 0;
  uint64_t bytes_patched = 0;
  std::vector<std::string> software_trees;
  std::vector<std::pair<std::string, uint64_t>> other_mounts;  // with the job's calls on each
  view::SavingsOf<int64_t> savings{};
  int64_t peak_memory = 0;
  int64_t peak_gpu_memory = -1;  // if it was not measured
  int64_t footprint = 0;
  // What the base still lacks.
  uint64_t backlog_files = 0;
  uint64_t backlog_bytes = 0;
  uint64_t backlog_removals = 0;
  std::vector<std::string> backlog_sample;
  uint64_t errors = 0;
  std::string last_error;

  static RunReport of(view::Table& table);

  [[nodiscard]] int64_t files_saved() const { return savings.names_packed - savings.archives; }
  [[nodiscard]] int64_t bytes_saved() const;
  [[nodiscard]] double largest_error() const { return std::bit_cast<double>(savings.largest_error); }
};

// What the history did for a run.
struct Foresight {
  bool learned_policy = false;
  std::string source = "none";
  int64_t memory_bound = 0;
  int64_t memory_budget = 0;  // if the bound set it
};

// What only the run's own mover knows.
struct Ending {
  int job_status = 0;
  int exit_status = 0;
  Nanoseconds job_time = 0;
  Nanoseconds flush_time = 0;
  std::string engine;
  std::set<std::string> unintercepted;
  Foresight foresight;
};

void log_summary(const RunReport& report, const Ending& ending);
// Names what is not on the base, and the command that will put it there.
void log_backlog(const RunReport& report);
// Both are version 1 of their documents: see docs/commands.md.
std::string stats_json(const RunReport& report, const Ending& ending);
std::string status_json(const std::vector<std::pair<RunReport, std::string>>& runs_and_states);

}  // namespace sea::run
