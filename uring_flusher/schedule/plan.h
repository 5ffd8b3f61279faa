// Reads the table and says what the base lacks.
#pragma once

#include "uring_flusher/common/flush_status.h"
#include "uring_flusher/common/lookups.h"
#include "uring_flusher/schedule/conflict_graph.h"

namespace sea::mover {

struct Goal {
  Handle<Entry> top;  // null for every base
  bool flush = true;
  bool scratch_too = false;
  bool evict = false;         // evict too, and let the base speak for its directories
  bool keeps_copies = false;  // ... but for the read-cache files that can outlast a pass-through
  bool durable = false;       // sync what the job wrote in place, and finish directories
};

struct Batch {
  std::vector<Handle<Entry>> directories;  // each before those in it
  std::vector<Handle<Local>> files;
  std::vector<Handle<Entry>> removals;

  bool scratch_too = false;
  bool packs = false;  // brings the archives at or below `packs_top` up to date too
  Handle<Entry> packs_top;
  bool destroys = false;           // what may be the last of an original
  bool is_for_peer = false;        // the other nodes have flushed already
  Nanoseconds as_of = sys::now();  // it has all that the job had done by then
  uint64_t bytes = 0;

  // These two need the lock.
  void add_local(const view::Table& table, Ref<Local> local);
  void add_tombstone(const view::Table& table, Ref<Entry> entry);

  // Whether the job has since deleted a dirty file. What that held may be in a file that is not in the batch.
  [[nodiscard]] bool is_outdated(view::Table& table) const {
    return table.read([&] { return table.state().abandoned_at; }) >= as_of;
  }
  [[nodiscard]] size_t size() const { return directories.size() + files.size() + removals.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
};

// These two need the lock, and leave out what the change destroys.
Change change_to(const view::Table& table, Handle<Local> file);
Change change_to(const view::Table& table, Handle<Entry> name, Change::Type type);
// The files that had best arrive together with a directory that has been taken from the graph.
std::vector<Handle<Local>> companions_of(view::Table& table, const ConflictGraph& graph, const Change& directory);

// These walk the tree.
Batch plan(view::Table& table, const Goal& goal);
std::vector<Handle<Local>> local_files(view::Table& table, Handle<Entry> top);
// By depth: those whose mode or times on the base are not yet the job's.
std::vector<std::vector<Handle<Entry>>> unfinished_directories(view::Table& table, Handle<Entry> top, bool evict);

// What the base had goes only after what the job wrote earlier has arrived, so this has such files flushed even if
// their action is `leave`. Returns how many there are.
size_t keep_possible_replacements(view::Table& table);
// Removes from the view what the policy calls scratch, leaving tombstones for any that reached the base.
void discard_scratch(view::Table& table);

}  // namespace sea::mover
