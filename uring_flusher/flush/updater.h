// Brings a file that the base already has up to date, without sending all of it again.
//
// Extending is the one case in which a file's data changes in place. It is safe because the base's file is already a
// part of one that was still open, and it grows from its end, in order: wherever we die, it is still the start of the
// job's file.
#pragma once

#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

// A checkpoint that the next flush may be able to extend.
struct Sent {
  view::Version version;
  Fingerprints prints;
};

// Each fails, for a whole new copy to be sent, if anything is not as expected.
class Updater {
 public:
  Updater(Context& context, Directories& directories, Copier& copier)
      : context_{context}, directories_{directories}, copier_{copier} {}

  Task<StepResult> update_metadata(Snapshot& snapshot);
  Task<StepResult> extend(Snapshot& snapshot, Sent sent);

 private:
  using Target = Snapshot::Target;

  Context& context_;
  Directories& directories_;
  Copier& copier_;
};

}  // namespace sea::mover
