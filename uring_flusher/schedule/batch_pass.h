// Makes the changes of a batch, each as soon as nothing that it conflicts with is left to do.
#pragma once

#include "uring_flusher/flush/flusher.h"
#include "uring_flusher/flush/remover.h"
#include "uring_flusher/schedule/plan.h"

namespace sea::mover {

class BatchPass {
 public:
  struct Options {
    bool insist = false;
    Nanoseconds floor = 0;  // see ChangeOrder
    // It goes ahead with what the job has given up since the batch was made, and whatever the job deletes meanwhile.
    bool is_last = false;
    FunctionRef<Task<Failure>()> sync;  // makes durable all that has reached the base
    FunctionRef<void()> count_change;
  };

  BatchPass(Context& context, Flusher& flusher, Remover& remover, const Batch& batch, Options options)
      : context_{context}, flusher_{flusher}, remover_{remover}, batch_{batch}, options_{options} {}

  // Gives the first failure, after doing all that can safely be done in spite of it.
  Task<Failure> run();
  // What could not go yet. Without a failure, that is because the job has gone on.
  [[nodiscard]] Batch take_rest();

 private:
  void build_graph();
  Task<bool> admit_cleared();
  Task<> work();
  Task<Failure> perform(Change change);
  Task<Failure> remove(Change change);

  Context& context_;
  Flusher& flusher_;
  Remover& remover_;
  const Batch& batch_;
  Options options_;
  Nanoseconds started_at_ = sys::now();
  ConflictGraph graph_;
  Alarm alarm_{context_.loop};
  size_t workers_ = 0;
  Failure failure_;
  bool may_destroy_ = true;
  std::vector<Change> postponed_;
};

}  // namespace sea::mover
