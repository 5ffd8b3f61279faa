// Reads the table and says what the base lacks, in phases that keep the promise that nothing is lost.
#pragma once

#include "uring_flusher/common/context.h"

namespace sea::mover {

// How soon the policy wants a local file on the base, most urgent first.
enum class FlushPriority : uint8_t { timely, deferred, scratch };

// What the table says about a local file, over all its names.
struct FlushStatus {
  FlushPriority priority = FlushPriority::scratch;
  bool at_once = false;      // it is at a `direct` path
  bool evicts = true;        // every name that is kept asks for that
  bool replaces = false;     // saving it destroys something that the base had before the run
  bool unpublished = false;  // under a name that is kept
  bool scratch_unpublished = false;
  bool packed = false;    // under some name
  bool narrowed = false;  // the base has less of it than the job may need, which is no matter while it stays local
  Nanoseconds replaced_at = 0;

  // Needs the lock.
  static FlushStatus of(const view::Table& table, Ref<Local> local);
};

struct Goal {
  Handle<Entry> top;  // null for every base
  bool flush = true;
  bool scratch_too = false;
  bool flush_and_evict = false;  // evict too, and let the base speak for its directories
  bool durable = false;          // sync what the job wrote in place, and finish directories
};

// Within a phase no two changes conflict, so they run side by side. Each phase waits for the one before.
struct Batch {
  std::vector<Handle<Entry>> directories;
  std::vector<Handle<Local>> additions;
  std::vector<Handle<Local>> replacements;
  std::vector<std::vector<Handle<Entry>>> removals;  // by depth; the deepest go first

  bool scratch_too = false;
  bool packs = false;  // brings the archives at or below `packs_top` up to date too
  Handle<Entry> packs_top;
  bool destroys = false;  // something that the base had before the run
  uint64_t bytes = 0;

  // These need the lock.
  void add_local(const view::Table& table, Ref<Local> local);
  void add_tombstone(const view::Table& table, Ref<Entry> entry);
  void interleave_directories(const view::Table& table);

  [[nodiscard]] size_t files() const { return additions.size() + replacements.size(); }
  [[nodiscard]] size_t tombstones() const;
  [[nodiscard]] bool empty() const { return directories.empty() && files() == 0 && tombstones() == 0; }
};

// These take the lock.
Batch plan(view::Table& table, const Goal& goal);
std::vector<Handle<Local>> local_files(view::Table& table, Handle<Entry> top);
// By depth: those whose mode or times on the base are not yet the job's.
std::vector<std::vector<Handle<Entry>>> unfinished_directories(view::Table& table, Handle<Entry> top,
                                                               bool flush_and_evict);

// Needs the lock. Children first; every base if `top` is null.
void for_each_entry(const view::Table& table, Handle<Entry> top, FunctionRef<void(Ref<Entry>)> visit);
Batch locked_plan(const view::Table& table, const Goal& goal);

// What the base had goes only after what the job wrote earlier has arrived, so this has such files flushed even if
// their action is `leave`. Returns how many there are.
size_t keep_possible_replacements(view::Table& table);
// Removes from the view what the policy calls scratch, leaving tombstones for any that reached the base.
void discard_scratch(view::Table& table);

}  // namespace sea::mover
