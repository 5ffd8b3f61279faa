// New threads and processes, which the kernel starts unarmed.
#pragma once

#include "intercept/trap/machine.h"

namespace sea::trap {

// Ends a trapped clone, fork or vfork, given clone's arguments.
void serve_clone(const Frame& frame, const Words& word);

}  // namespace sea::trap
