#pragma once

#include "trace/format/events.h"

namespace sea::trace::ebpf {

// For a process that outlives the job. `exit` holds the sums of its ended threads, and /proc gives the rest so far.
void describe_survivor(Exit& exit);

}  // namespace sea::trace::ebpf
