// Whether the rest of a job stands still while one of its processes runs.
#pragma once

#include <sys/types.h>

namespace sea::run {

// True if the job has no other processes than this one's ancestors, and they can only wait for it. False when in doubt.
bool does_job_wait_for_this_process(pid_t supervisor);

}  // namespace sea::run
