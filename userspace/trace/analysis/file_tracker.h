// Follows a trace's files through their renames, links and deletions.
#pragma once

#include <map>

#include "trace/analysis/names.h"
#include "trace/analysis/process_tracker.h"

namespace sea::trace {

class FileTracker {
 public:
  FileTracker(Analysis& analysis, ProcessTracker& processes) : analysis_{analysis}, processes_{processes} {}

  // The times in these count from the job's start.
  void add(const Open& open);
  void add(const Use& use);
  void add(const PathCall& call);
  void finish();

 private:
  // What Analysis::files, at the same index, does not keep.
  struct Life {
    uint32_t node;  // of its latest name
    uint32_t links = 1;
    uint64_t size = 0;
    uint64_t footprint = 0;
    uint64_t bytes_read_back = 0;  // since the job first wrote it
    Nanoseconds deleted_at = kNotEver;
    uint32_t last_flow = kNone;
    bool written = false;
    bool read_back = false;
    bool reopened = false;     // to read, after the job had written it
    uint64_t size_before = 0;  // that the job did not write
    bool opened_in_base = false;
  };

  [[nodiscard]] bool is_managed(std::string_view path) const;
  uint32_t file_for(const Open& open);
  void note_passing_name(const PathCall& call, const Names::Node& node);
  void unname(uint32_t node, Nanoseconds time);
  void rename(const PathCall& call);
  void link(const PathCall& call);
  void set_footprint(Life& life, uint64_t bytes, Nanoseconds time);
  void add_flow(uint32_t from, uint32_t to, uint64_t bytes, Life& life);
  Directory& directory_at(uint32_t node);
  void settle_files();
  void merge_files();
  void settle_directories();
  void settle_footprint();

  Analysis& analysis_;
  ProcessTracker& processes_;
  Names names_;
  std::deque<Life> lives_;
  std::unordered_map<Inode, uint32_t, InodeHash> by_inode_;
  std::unordered_map<uint32_t, uint32_t> last_unnamed_;      // by process
  std::unordered_multimap<uint32_t, uint32_t> other_names_;  // of files with several
  std::vector<uint32_t> directory_nodes_;
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> flows_;
  std::vector<std::pair<Nanoseconds, int64_t>> growth_;
};

}  // namespace sea::trace
