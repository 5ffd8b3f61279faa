// System calls as the kernel gets them: by number, from syscall() or from the trap.
#pragma once

#include "intercept/libc/membership.h"

namespace sea::preload {

// `caller` is an address in the code that asks, or null if that is not to be looked into.
Handled route_call(long number, const Words& word, const void* caller);

}  // namespace sea::preload
