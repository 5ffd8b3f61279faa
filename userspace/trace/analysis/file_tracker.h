// Follows a trace's files through their renames, links and deletions.
#pragma once

#include <map>

#include "trace/analysis/flow_tracker.h"
#include "trace/analysis/footprint.h"
#include "trace/analysis/names.h"
#include "trace/analysis/process_tracker.h"

namespace sea::trace {

class FileTracker {
 public:
  FileTracker(Analysis& analysis, ProcessTracker& processes)
      : analysis_{analysis}, processes_{processes}, flows_{analysis} {}

  // The times in these count from the job's start.
  void add(const Open& open);
  void add(const Use& use);
  void add(const Growth& growth);
  void add(const PathCall& call);
  void finish();

 private:
  // What Analysis::files, at the same index, does not keep.
  struct Life {
    uint32_t node;  // of its latest name
    uint32_t links = 1;
    uint64_t size = 0;
    uint64_t bytes_read_back = 0;  // since the job first wrote it
    uint64_t size_before = 0;      // that the job did not write
    Nanoseconds deleted_at = kNotEver;
    Nanoseconds write_time = 0;
    Nanoseconds first_read_time = 0;  // until as much had been read as it holds
    Nanoseconds later_read_time = 0;
    Nanoseconds change_time = 0;  // in renames, removals and the like
    Whereabouts where;            // when it was opened
    bool written = false;
    bool emptied = false;           // or created
    bool opened_to_change = false;  // and not only to append
    bool needs_base = false;        // it was locked, synced or mapped to write
    bool read_back = false;
    bool reopened = false;  // to read, after the job had written it
  };

  [[nodiscard]] Whereabouts whereabouts(std::string_view path) const;
  uint32_t file_for(const Open& open);
  void note_size(uint32_t index, Nanoseconds time, uint64_t size, uint64_t allocated);
  void note_other_name(const PathCall& call, uint32_t parent, uint32_t node);
  void note_passing_name(const PathCall& call, const Names::Node& node);
  void unname(uint32_t node, Nanoseconds time);
  void rename(const PathCall& call);
  void link(const PathCall& call);
  static Waits waits_of(const File& file, const Life& life);
  static Traffic avoidable_of(const File& file, const Life& life, const Waits& waits);
  Directory& directory_at(uint32_t node);
  void settle_files();
  void merge_files();
  void settle_directories();

  Analysis& analysis_;
  ProcessTracker& processes_;
  Names names_;
  std::deque<Life> lives_;
  std::unordered_map<Inode, uint32_t, InodeHash> by_inode_;
  std::unordered_map<uint32_t, uint32_t> last_unnamed_;      // by process
  std::unordered_multimap<uint32_t, uint32_t> other_names_;  // of files with several
  std::vector<uint32_t> directory_nodes_;
  std::map<std::pair<uint32_t, uint32_t>, Growth> growing_;  // by file and process, until the Use comes
  FlowTracker flows_;
  FootprintTracker footprint_;
};

}  // namespace sea::trace
