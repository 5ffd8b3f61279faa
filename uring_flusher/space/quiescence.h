#pragma once

#include <sys/types.h>

#include <atomic>
#include <span>
#include <vector>

namespace sea::mover {

// Blocks until every thread of these processes has been seen asleep, or has run on for a while. None can then
// still be between its look at the migration count and the system call that followed. False after a few seconds.
// A thread that is in `transferring` sleeps in the middle of such a call, so it must leave there first.
bool wait_for_quiescence(const std::vector<pid_t>& processes, std::span<const std::atomic<int32_t>> transferring);

}  // namespace sea::mover
