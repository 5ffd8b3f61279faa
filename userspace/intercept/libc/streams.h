#pragma once

namespace sea::preload {

// Routes the reads, writes and seeks inside libc's stdio past the same checks as the job's own.
void watch_stdio();

}  // namespace sea::preload
