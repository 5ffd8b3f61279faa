#pragma once

#include "trace/collect/preload/guest/member.h"
#include "trace/collect/preload/guest/scratch.h"

namespace sea::trace::preload {

// The start of a file in /proc, or nothing.
std::string_view read_start(At path, Scratch& buffer);
// Of the calling thread.
Nanoseconds own_cpu_wait();

// The kernel forgets a thread's wait when it ends.
void report_own_end();
void report_mutex_wait();
void report_living_threads();

}  // namespace sea::trace::preload
