// The end of a run, for its own mover and for `sea recover` alike.
#pragma once

#include "uring_flusher/mover.h"

namespace sea::run {

enum class Verdict : uint8_t {
  saved,       // the run's directories can go
  incomplete,  // they must stay, for `sea recover`
  stuck,       // ... and operations are still in flight, so the mover cannot be destroyed
};

// Finishes the flush, with progress if it is long, and says why if it fails. Gives up if the base has not
// answered for `retry_timeout`, or once `abandoned` is set.
Verdict end_run(view::Table& table, mover::Mover& mover, Nanoseconds retry_timeout, const bool& abandoned);

// What a process needs to be a mover: no signals, no umask, and descriptors to spare.
void prepare_to_move();

}  // namespace sea::run
