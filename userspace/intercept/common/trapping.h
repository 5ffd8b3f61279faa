// What libc's wrappers need of the trap, which serves the calls that do not go through them. intercept/trap defines it.
#pragma once

#include "intercept/common/words.h"

namespace sea::preload {

// Starts the trap if it has not been tried yet.
bool is_trapping();
// The same once more code may have been loaded. Not for signal handlers.
bool trap_loaded_code();
// Whether the trap also serves what dlmopen loads.
bool traps_other_name_spaces();
// Whether the trap serves the dynamic loader's calls, which this makes sure of for the calling thread.
bool trap_dynamic_loader();
// Starts it on the main thread, as the process starts.
bool trap_main_thread();
// The first thing that a thread does which glibc has started.
void trap_new_thread();
// For syscall(): makes the calls that the trap must know of, as it would not if they were simply passed on.
Handled guard_trap(long number, const Words& word);

}  // namespace sea::preload
