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

  // One that the base lacks, or that stays local.
  struct File {
    uint32_t serial;
    std::string path;
    int64_t bytes;
    bool stays_local;
  };

  std::string directory;
  std::string command;
  int supervisor = 0;
  int64_t started_at = 0;
  std::vector<std::string> bases;
  std::vector<Tier> tiers;
  std::string job;  // the scheduler's name for it, or empty
  bool writes_through = false;
  bool is_among_nodes = false;
  bool has_direct_rule = false;
  bool has_stable_files = false;
  bool has_locked = false;  // a file on the base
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
  uint64_t requests_made_ahead = 0;
  uint64_t locals_opened = 0;
  uint64_t opened_on_base_to_read = 0;
  uint64_t opened_on_base_to_write = 0;
  uint64_t renames = 0;
  Nanoseconds waited_for_mover = 0;
  Nanoseconds waited_for_inputs = 0;
  Nanoseconds waited_for_room = 0;
  uint64_t files_sent_in_vain = 0;
  uint64_t bytes_sent_in_vain = 0;
  uint64_t files_from_cache = 0;
  uint64_t bytes_from_cache = 0;
  uint64_t inputs_from_nodes = 0;
  uint64_t input_bytes_from_nodes = 0;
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
  std::vector<File> files;  // only for `sea status`: the largest, and the latest to be opened
  uint64_t errors = 0;
  std::string last_error;

  static RunReport of(view::Table& table);
  void add_files(view::Table& table);

  // The end of its directory's name.
  [[nodiscard]] std::string id() const { return directory.substr(directory.rfind('-') + 1, 8); }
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
  std::vector<std::string> slow_bases;  // or software trees, if no base is on a network mount
  Nanoseconds round_trip = 0;           // to the first of those; like the next, 0 if it was not measured
  double bytes_a_second = 0;
  bool has_cache = false;
  bool shares_room = false;  // with another run, at some time
};

struct RunStatus {
  RunReport report;
  std::string state;  // "running", "flushing" or "dead"
};

// "3 files (1.5 MiB)"
std::string amount(uint64_t files, uint64_t bytes);

void log_summary(const RunReport& report, const Ending& ending, bool with_figures);
// Names what is not on the base, and the command that will put it there.
void log_backlog(const RunReport& report);
// Both are version 1 of their documents: see docs/commands.md.
std::string stats_json(const RunReport& report, const Ending& ending);
std::string status_json(const std::vector<RunStatus>& runs);
// One line, for a log that all of a site's users add to: see docs/site.md.
std::string site_log_line(const RunReport& report, const Ending& ending);
std::string status_for_prometheus(const std::vector<RunStatus>& runs);

}  // namespace sea::run
