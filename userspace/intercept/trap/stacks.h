// A trapped call needs room for a signal frame. These see to that where a thread gives up its stack.
#pragma once

#include "intercept/trap/machine.h"

namespace sea::trap {

// These end the trapped call that they are named after.
void serve_sigaltstack(const Frame& frame);
void serve_munmap(const Frame& frame);

class Workspace;
// Runs `work` on a copy of the frame at the top of a workspace, for when something may write over the frame's own
// place. Then it puts the frame back, and the thread goes on from it.
[[noreturn]] void work_elsewhere(const Frame& frame, Workspace& workspace, void (*work)(const Frame&, Workspace&));

// Whether the frame is at the top of a signal stack that has no room for the program's own handlers as well.
bool crowds_signal_stack(const Frame& frame);

}  // namespace sea::trap
