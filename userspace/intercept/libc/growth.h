// The checks around a descriptor's use, which let a file outgrow its tier. They cost a few loads per call.
#pragma once

#include <utility>

#include "intercept/libc/membership.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/growing_files.h"
#include "view/usage.h"

namespace sea::preload {

inline constexpr int kMostRescues = 4;

inline void before_use() {
  if (view::Table* run = current_run()) view::catch_up(*run);
}

// For a read at the descriptor's own position. Other nodes go by it to tell whether all of a file is wanted.
inline void before_reading_on(int fd, size_t size) {
  view::Table* run = current_run();
  if (run != nullptr && run->settings().company == view::Company::peers) view::note_reading_on(*run, fd, size);
}

// Tells the mover, in large steps, how much the job reads, which bounds what it may fetch on a guess.
inline ssize_t after_read(int fd, ssize_t size) {
  static constinit thread_local ssize_t untold = 0;
  if (size > 0 && (untold += size) >= view::kReadingStep && in_run())
    view::note_reading(*current_run(), fd, std::exchange(untold, 0));
  return size;
}

// Looks at the file's room once for every mebibyte that this thread writes, and sooner at first.
void before_write(int fd, size_t size);
// After a write has failed: true if it was for want of room in a tier, and there is room now.
bool rescue(int fd, size_t size);

}  // namespace sea::preload
