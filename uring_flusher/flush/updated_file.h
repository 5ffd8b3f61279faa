// The base's file of an update (view/operations/updates.h), while the mover sends it the job's changes.
#pragma once

#include "uring_flusher/common/name_lock.h"
#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

class UpdatedFile {
 public:
  UpdatedFile(Context& context, Directories& directories, Snapshot& snapshot)
      : context_{context}, directories_{directories}, snapshot_{snapshot} {}

  // Locks the name, opens the file, and keeps other runs' movers out of it. With O_APPEND, makes one that is missing.
  Task<StepResult> open(int flags);
  // Blocks. The kernel tells of lost writes once, whoever made them, so every sync of the file must be this one.
  long sync();
  // Blocks. A write that failed, or whose mover died, can leave bytes that are only in the client's cache.
  long drop_cached_pages();
  // Gives it the job's time, syncs it, and closes it. `undo` runs first, on another thread, if that or `step` fails.
  Task<StepResult> close(StepResult step, FunctionRef<void()> undo);
  // Records what the base has now, after a close that succeeded. False if the update is gone.
  bool record(Transaction& tx);

  [[nodiscard]] int fd() const { return file_.get(); }
  [[nodiscard]] const struct stat& before() const { return before_; }
  // Another node has changed it since the table last knew it.
  [[nodiscard]] bool is_shared() const { return is_shared_; }

 private:
  Task<StepResult> create(const OpenDirectory& directory, std::string name);
  Task<StepResult> take_turn();

  Context& context_;
  Directories& directories_;
  Snapshot& snapshot_;
  NameLock locked_;
  Fd file_;
  struct stat before_ {};
  long failed_sync_ = 0;
  bool is_created_ = false;
  bool is_shared_ = false;
};

}  // namespace sea::mover
