// What libc's wrappers need of the trap, which serves the calls that do not go through them. intercept/trap defines it.
#pragma once

#include "intercept/common/words.h"

namespace sea::preload {

#ifdef __x86_64__
// Starts the trap if it has not been tried yet.
bool is_trapping();
// The same on the main thread, as the process starts.
bool trap_main_thread();
// The first thing that a thread does which glibc has started.
void trap_new_thread();
// For syscall(): makes the calls that the trap must know of, as it would not if they were simply passed on.
Handled guard_trap(long number, const Words& word);
#else
inline bool is_trapping() { return false; }
inline bool trap_main_thread() { return false; }
inline void trap_new_thread() {}
inline Handled guard_trap(long, const Words&) { return std::nullopt; }
#endif

}  // namespace sea::preload
