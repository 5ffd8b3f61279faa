// Puts a whole new copy of a local file on the base.
//
// Invariant: wherever we die, each of its names on the base leads to a whole version of it, or to what was
// there before. So the order is: temporary name, data, metadata, sync, close, and only then the rename.
#pragma once

#include "uring_flusher/flush/conflicts.h"

namespace sea::mover {

class Publisher {
 public:
  Publisher(Context& context, Directories& directories, Temporaries& temporaries, Copier& copier)
      : context_{context},
        directories_{directories},
        temporaries_{temporaries},
        copier_{copier},
        conflicts_{context, temporaries},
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

  Task<StepResult> write(Snapshot& snapshot, Target& target, struct stat& written);
  Task<StepResult> write_file(Snapshot& snapshot, Target& target, struct stat& written);
  Task<StepResult> write_symlink(Snapshot& snapshot, Target& target, struct stat& written);
  Task<StepResult> link(const Target& first, const Target& target);
  Task<StepResult> link_or_copy(Snapshot& snapshot, Target& target);
  Task<StepResult> rename_under_lock_file(Snapshot& snapshot, Target& target);
  Task<StepResult> rename_into_place(Snapshot& snapshot, Target& target, Reliance reliance);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  Copier& copier_;
  Conflicts conflicts_;
  KeyedSemaphore renames_;
};

}  // namespace sea::mover
