// Calls after which the trap could not go on.
#pragma once

#include "intercept/trap/machine.h"

namespace sea::trap {

// Whether the call sets up a Syscall User Dispatch of the program's own, or a seccomp filter that would refuse a call
// which the trap makes or serves.
bool displaces_trap(long number, const Words& word);

}  // namespace sea::trap
