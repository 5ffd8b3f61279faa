// Lets nodes take turns to look at a name on the base and rename over it. Without that, two could each find it
// unchanged, and the later would win unnoticed. A turn is a marker file, since no network file system can do both at
// once.
#pragma once

#include "uring_flusher/flush/directories.h"

namespace sea::mover {

// Runs `act` in this node's turn. With `is_repeat`, a marker that is there was most likely left by this very run.
Task<StepResult> with_lock_file(Loop& loop, const OpenDirectory& directory, std::string name, bool is_repeat,
                                FunctionRef<Task<StepResult>()> act);

}  // namespace sea::mover
