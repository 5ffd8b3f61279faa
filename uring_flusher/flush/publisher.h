// Puts a whole new copy of a local file on the base.
//
// Invariant: wherever we die, each of its names on the base leads to a whole version of it, or to what was
// there before. So the order is: temporary name, data, metadata, sync, close, and only then the rename.
#pragma once

#include "uring_flusher/flush/conflicts.h"
#include "uring_flusher/flush/copy_writer.h"
#include "uring_flusher/flush/staging.h"

namespace sea::mover {

class Publisher {
 public:
  Publisher(Context& context, Directories& directories, Temporaries& temporaries, CopyWriter& writer)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        writer_{writer},
        conflicts_{context, temporaries},
        staging_{context, temporaries},
        renames_{context.loop, kRenamesPerDirectory} {}

  Task<Failure> publish(Snapshot& snapshot);
  // For a file that the job has only touched.
  Task<Failure> touch(Snapshot& snapshot);
  // Makes an empty file in one directory, links it into the other, and removes both names.
  Task<Failure> try_link(Handle<Entry> from, Handle<Entry> to);

 private:
  using Target = Snapshot::Target;
  // The kernel takes them one at a time, and the job may be waiting for any name that is locked.
  static constexpr size_t kRenamesPerDirectory = 2;

  Task<Failure> publish_from(Snapshot& snapshot, const Staging::Place& place);
  Task<StepResult> write(Snapshot& snapshot, const Staging::Place& place);
  Task<StepResult> link(const Target& first, const Target& target);
  Task<StepResult> link_or_copy(Snapshot& snapshot, Target& target);
  Task<StepResult> rename_under_locks(Snapshot& snapshot, Target& target, const Staging::Place& place);
  Task<StepResult> under_lock_file(const Target& target, uint64_t key, FunctionRef<Task<StepResult>()> rename);
  Task<StepResult> give_name(Snapshot& snapshot, Target& target, Reliance reliance, bool links);
  bool can_link_in(const Snapshot& snapshot);
  bool begin_naming(const Snapshot& snapshot, const Target& target);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  CopyWriter& writer_;
  Conflicts conflicts_;
  Staging staging_;
  KeyedSemaphore renames_;
  bool links_in_ = true;  // until the base refuses
};

}  // namespace sea::mover
