#pragma once

namespace sea::trace::preload {

// Has exit() report this process's end, after the job's own handlers and destructors.
void watch_exit();
void note_exit(int code);

}  // namespace sea::trace::preload
