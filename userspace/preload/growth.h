// The checks around a descriptor's use, which let a file outgrow its tier. They cost a few loads per call.
#pragma once

#include "preload/guest.h"
#include "view/relocation.h"

namespace sea::preload {

inline constexpr int kMostRescues = 4;

inline void before_use() {
  if (view::Table* run = current_run()) view::catch_up(*run);
}

// Looks at the file's room once for every mebibyte that this thread writes.
void before_write(int fd, size_t size);
// After a write has failed: true if it was for want of room in a tier, and there is room now.
bool rescue(int fd, size_t size);

}  // namespace sea::preload
