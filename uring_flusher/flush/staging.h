// Staging directories, for when many files are on their way to one directory.
//
// The kernel makes a directory's changes one at a time. A file that is created elsewhere and then renamed or linked in
// takes one such step there, and not two. A rename is the cheaper, but the kernel makes only one between directories at
// a time on a whole mount, so it is kept for a directory that has most of the files under way.
#pragma once

#include "uring_flusher/flush/lock_file.h"
#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

class Staging {
  struct Area;

 public:
  // A file's place, from enter() until leave().
  struct Place {
    Handle<Entry> directory;
    std::shared_ptr<Area> area;  // null if the file is to be made in the directory itself
    uint32_t lane = 0;
    bool is_linked = false;
    std::string prefix;  // of its temporary name, from the directory
  };

  Staging(Context& context, Temporaries& temporaries)
      : context_{context},
        temporaries_{temporaries},
        setups_{context.loop},
        creations_{context.loop},
        turns_{context.loop} {}

  // The place has an area if that is worth it. `may_link`: the file could get its name by a link.
  Task<Place> enter(const Snapshot& snapshot, bool may_link);
  // After a failure nothing is staged for a while, in case that was its cause.
  Task<> leave(const Place& place, bool has_failed);

  // The rest are for a place that has an area. A rename that had to wait in the kernel for a creation beside its source
  // would hold up all others, so each waits here for its turn, and renames go first.
  Task<StepResult> create(const Place& place,
                          FunctionRef<Task<StepResult>(std::optional<KeyedSemaphore::Permit>&)> make);
  // With `locks`, under the directory's lock file, which renames that follow each other share.
  Task<StepResult> rename(const Place& place, bool locks, FunctionRef<Task<StepResult>()> rename);

 private:
  Task<> make(Area& area, Handle<Entry> directory);
  // Lets other nodes have the lock file if their turn has come, and then takes it for one that needs it.
  Task<StepResult> pass_lock(Area& area, Handle<Entry> directory, bool needs_it);
  Task<StepResult> release_lock(Area& area);

  Context& context_;
  Temporaries& temporaries_;
  KeyedSemaphore setups_;     // by area
  KeyedSemaphore creations_;  // by lane, as is the next
  KeyedSemaphore turns_;
  std::unordered_map<uint32_t, std::shared_ptr<Area>> areas_;  // by directory
  uint32_t last_key_ = 0;
  Nanoseconds refused_until_ = 0;
};

}  // namespace sea::mover
