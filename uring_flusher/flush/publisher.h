// Puts a whole new copy of a local file on the base.
//
// Invariant: wherever we die, each of its names on the base leads to a whole version of it, or to what was
// there before. So the order is: temporary name, data, metadata, sync, close, and only then the rename.
#pragma once

#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

class Publisher {
 public:
  Publisher(Context& context, Directories& directories, Temporaries& temporaries, Copier& copier)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        copier_{copier},
        renames_{context.loop, kRenamesPerDirectory} {}

  Task<Failure> publish(Snapshot& snapshot);
  // For a file that the job has only touched.
  Task<Failure> touch(Snapshot& snapshot);

 private:
  using Target = Snapshot::Target;
  // The kernel takes them one at a time, and the job may be waiting for any name that is locked.
  static constexpr size_t kRenamesPerDirectory = 2;

  Task<StepResult> write_file(Snapshot& snapshot, Target& target);
  Task<StepResult> write_link(Snapshot& snapshot, Target& target);
  Task<StepResult> rename_under_lock_file(Snapshot& snapshot, Target& target);
  Task<StepResult> rename_into_place(Snapshot& snapshot, Target& target);
  Task<StepResult> make_way_for_others(const Snapshot& snapshot, const Target& target, const Placed& placed);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  Copier& copier_;
  KeyedSemaphore renames_;
};

}  // namespace sea::mover
