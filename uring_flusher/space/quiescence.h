#pragma once

#include <sys/types.h>

#include <vector>

namespace sea::mover {

// Blocks until every thread of these processes has been seen asleep, or has run on for a while. None can then
// still be between its look at the migration count and the system call that followed. False after a few seconds.
bool wait_for_quiescence(const std::vector<pid_t>& processes);

}  // namespace sea::mover
