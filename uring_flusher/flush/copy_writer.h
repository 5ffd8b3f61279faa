// Writes a whole, durable copy of a local file on the base, where nobody will yet look for it.
#pragma once

#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

class CopyWriter {
 public:
  CopyWriter(Context& context, Copier& copier) : context_{context}, copier_{copier} {}

  // `parent` is the directory that the copy is meant for. `turn`, if any, is given up as soon as the name exists.
  Task<StepResult> write(Snapshot& snapshot, Handle<Entry> parent, At at, struct stat& written,
                         std::optional<KeyedSemaphore::Permit>* turn = nullptr);

 private:
  Task<StepResult> fill(Snapshot& snapshot, Fd& file, ApplyOptions options, struct stat& written);
  Task<StepResult> fill_at_once(Snapshot& snapshot, Fd& file, ApplyOptions options, struct stat& written);
  Task<StepResult> write_symlink(Snapshot& snapshot, At at, struct stat& written);

  Context& context_;
  Copier& copier_;
};

}  // namespace sea::mover
