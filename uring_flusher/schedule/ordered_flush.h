// A flush for a base that is nearly full.
//
// An ordinary flush starts every addition before it removes anything, and so needs more room than the job did. This one
// makes the changes in the order in which the job made them, so it needs no more. That order keeps the promise that
// nothing is lost too, since a removal waits only for what the job wrote before it.
#pragma once

#include "uring_flusher/flush/flusher.h"
#include "uring_flusher/flush/remover.h"
#include "uring_flusher/schedule/flush_scheduler.h"

namespace sea::mover {

class OrderedFlush {
 public:
  // `sync` makes durable all that has reached the base.
  OrderedFlush(Context& context, FlushScheduler& scheduler, Flusher& flusher, Remover& remover,
               FunctionRef<Task<Failure>()> sync)
      : context_{context}, scheduler_{scheduler}, flusher_{flusher}, remover_{remover}, sync_{sync} {}

  // Makes the job's changes up to this time, and stops at the first that fails.
  Task<Failure> run(Nanoseconds until);

 private:
  struct Step {
    Nanoseconds time;
    Handle<Local> file;  // null for a removal
    Handle<Entry> name;  // null for a file that takes the place of nothing

    [[nodiscard]] bool frees_room() const { return static_cast<bool>(name); }
  };

  std::vector<Step> pending_changes(Nanoseconds until);
  Task<Failure> add(std::vector<Step> files);
  Task<Failure> remove(std::vector<Step>& waiting);
  Task<Failure> replace(Step change);

  Context& context_;
  FlushScheduler& scheduler_;
  Flusher& flusher_;
  Remover& remover_;
  FunctionRef<Task<Failure>()> sync_;
};

}  // namespace sea::mover
