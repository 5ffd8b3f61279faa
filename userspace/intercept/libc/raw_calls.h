// System calls as the kernel gets them: by number, from syscall() or from the trap.
#pragma once

#include "intercept/libc/membership.h"

namespace sea::preload {

// `caller` is an address in the code that asks, or null if that is not to be looked into.
Handled route_call(long number, const Words& word, const void* caller);

inline long call_kernel(long number, const Words& word) {
  return sys::kernel.load(std::memory_order_relaxed)(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

}  // namespace sea::preload
