// Appends on the base what the job has appended to a local file, once and in order.
//
// The journal says how far the base has got, and that a sending has begun. Whoever finds one that never ended looks for
// its bytes in the base's file, and goes on from where they stop.
#pragma once

#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {

Task<StepResult> send_appends(Context& context, Directories& directories, Snapshot& snapshot);

}  // namespace sea::mover
