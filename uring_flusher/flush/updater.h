// Brings a file that the base already has up to date, without sending all of it again.
//
// Extending a file in place is safe because the base's file is already a part of one that was still open, or of text
// that the job appends to. It grows from its end, in order: wherever we die, it is still the start of the job's file.
// Overwriting one is what the job would have done without Sea, and is only for a base that is nearly full.
#pragma once

#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

// A checkpoint that the next flush may be able to extend.
struct Sent {
  view::Version version;
  Fingerprints prints;
  bool was_open;
};

// Each fails, for a whole new copy to be sent, if anything is not as expected.
class Updater {
 public:
  Updater(Context& context, Directories& directories, Copier& copier)
      : context_{context}, directories_{directories}, copier_{copier} {}

  Task<StepResult> update_metadata(Snapshot& snapshot);
  Task<StepResult> extend(Snapshot& snapshot, Sent sent);
  // For a file that has not been truncated since the base got it.
  Task<StepResult> overwrite(Snapshot& snapshot);

 private:
  using Target = Snapshot::Target;

  Task<StepResult> write_in_place(Snapshot& snapshot, FunctionRef<bool(const view::Version&)> is_ours,
                                  Copier::Options options, bool rewrites_start);
  [[nodiscard]] ApplyOptions options_for(const Snapshot& snapshot) const;

  Context& context_;
  Directories& directories_;
  Copier& copier_;
};

}  // namespace sea::mover
