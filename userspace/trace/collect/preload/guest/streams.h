#pragma once

namespace sea::trace::preload {

// Records the reads, writes, seeks and closes inside libc's stdio.
void watch_stdio();

}  // namespace sea::trace::preload
