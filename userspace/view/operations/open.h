#pragma once

#include "view/resolve/location.h"

namespace sea::view {

Follow follow_for_open(int flags);
// open(2) at a managed location.
Result open(Location& at, int flags, mode_t mode);

// Records that the job has this file on the base open, so that it is never replaced by a local copy.
Result note_opened(Location& at, bool for_writing);

}  // namespace sea::view
