// Staging directories, for when many files are on their way to one directory.
//
// The kernel makes a directory's changes one at a time. A file that is created elsewhere and then linked or renamed in
// takes one such step there, and not two. But the kernel makes only one rename between directories at a time on a whole
// mount, so files that need one are staged only for a directory that has most of the files under way.
#pragma once

#include "uring_flusher/flush/lock_file.h"
#include "uring_flusher/flush/temporaries.h"

namespace sea::mover {

class Staging {
  struct Area;

 public:
  // A file's place, from enter() until leave().
  struct Place {
    Handle<Entry> directory;
    std::shared_ptr<Area> area;  // null if the file is to be made in the directory itself
    uint32_t lane = 0;
    std::string prefix;  // of its temporary name, from the directory
  };

  Staging(Context& context, Temporaries& temporaries)
      : context_{context},
        temporaries_{temporaries},
        setups_{context.loop},
        creations_{context.loop},
        turns_{context.loop} {}

  // Counts a file, before it waits for anything.
  Place enter(Handle<Entry> directory);
  // Gives the place an area if that is worth it. `is_linked`: the file is expected to get its name by a link.
  Task<> choose(Place& place, const OpenDirectory& opened, bool is_linked);
  // After a failure nothing is staged for a while, in case that was its cause.
  Task<> leave(Place place, bool has_failed);

  // The rest are for a place that has an area. A rename that had to wait in the kernel for a creation beside its source
  // would hold up all others, so each waits here for its turn, and renames go first.
  Task<StepResult> create(const Place& place,
                          FunctionRef<Task<StepResult>(std::optional<KeyedSemaphore::Permit>&)> make);
  // With `locks`, under the directory's lock file, which renames that follow each other share.
  Task<StepResult> rename(const Place& place, bool locks, FunctionRef<Task<StepResult>()> rename);

 private:
  struct Crowd {
    size_t files = 0;
    std::shared_ptr<Area> area;
  };

  Task<> make(Area& area, Handle<Entry> directory);
  // Lets other nodes have the lock file if their turn has come, and then takes it for one that needs it.
  Task<StepResult> pass_lock(Area& area, Handle<Entry> directory, bool needs_it);
  Task<StepResult> release_lock(Area& area);

  Context& context_;
  Temporaries& temporaries_;
  KeyedSemaphore setups_;     // by area
  KeyedSemaphore creations_;  // by lane, as is the next
  KeyedSemaphore turns_;
  std::unordered_map<uint32_t, Crowd> crowds_;
  size_t files_ = 0;
  uint32_t last_key_ = 0;
  Nanoseconds refused_until_ = 0;
};

}  // namespace sea::mover
