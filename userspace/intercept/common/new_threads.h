// Each library defines these, for the threads that glibc starts.
#pragma once

namespace sea::preload {

// Asked by the thread that is about to start one.
bool follows_new_thread();
// If so, the first thing that the new one does.
void begin_thread();

}  // namespace sea::preload
