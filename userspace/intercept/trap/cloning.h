// New threads and processes, which the kernel starts unarmed.
#pragma once

#include "intercept/trap/machine.h"

namespace sea::trap {

// Ends a trapped clone, fork or vfork.
void serve_clone(const Frame& frame);

// Whether a clone3 asks for something that clone cannot express.
bool needs_clone3(const Words& word);

}  // namespace sea::trap
