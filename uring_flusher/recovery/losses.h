#pragma once

#include "uring_flusher/common/lookups.h"

namespace sea::mover {

// Looks for dirty files that have vanished from their tier. If there are any, or the tier is already known
// to be wiped, names them, forgets them, and cancels every deletion that has yet to reach the base.
void write_off_losses(Context& context);

}  // namespace sea::mover
