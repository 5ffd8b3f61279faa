// Reads the table and says what the base lacks, in phases that keep the promise that nothing is lost.
#pragma once

#include "uring_flusher/common/flush_status.h"
#include "uring_flusher/common/lookups.h"

namespace sea::mover {

struct Goal {
  Handle<Entry> top;  // null for every base
  bool flush = true;
  bool scratch_too = false;
  bool evict = false;         // evict too, and let the base speak for its directories
  bool keeps_copies = false;  // ... but for the read-cache files that can outlast a pass-through
  bool durable = false;       // sync what the job wrote in place, and finish directories
};

// Its phases are in the order of schedule::Destruction. Within one no two changes conflict, so they run side by side.
struct Batch {
  std::vector<Handle<Entry>> directories;
  std::vector<Handle<Local>> additions;
  std::vector<Handle<Local>> replacements;
  std::vector<std::vector<Handle<Entry>>> removals;  // by depth; the deepest go first

  bool scratch_too = false;
  bool packs = false;  // brings the archives at or below `packs_top` up to date too
  Handle<Entry> packs_top;
  bool destroys = false;           // what may be the last of an original
  Nanoseconds as_of = sys::now();  // it has all that the job had done by then
  uint64_t bytes = 0;

  // These two need the lock.
  void add_local(const view::Table& table, Ref<Local> local);
  void add_tombstone(const view::Table& table, Ref<Entry> entry);

  void interleave_directories(view::Table& table);

  [[nodiscard]] size_t files() const { return additions.size() + replacements.size(); }
  [[nodiscard]] size_t tombstones() const;
  [[nodiscard]] bool empty() const { return directories.empty() && files() == 0 && tombstones() == 0; }
};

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
