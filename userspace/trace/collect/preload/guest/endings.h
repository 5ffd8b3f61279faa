#pragma once

#include <sys/resource.h>

namespace sea::trace::preload {

// Has exit() report this process's end, after the job's own handlers and destructors.
void watch_exit();
void note_exit(int code);
// Given what a wait has told, even of a child that has not ended.
void note_reaped(long child, int status, const rusage& usage);

}  // namespace sea::trace::preload
