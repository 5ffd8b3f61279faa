// Starts and ends the trap, which turns the system calls that a program makes by itself into signals.
//
// Code in this folder runs in a signal handler on the program's threads, whose thread pointer may be null or Go's. So
// outside a Workspace it uses no thread-local variable, no errno and no sys::call.
#pragma once

#include "intercept/trap/machine.h"

namespace sea::trap {

// The executable part of an object that is loaded with its header at this address.
Code code_of(const void* header);
inline bool holds(Code code, const void* address) {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(code.data()) < code.size();
}

// Begins to trap the calls of this thread that are made outside `trusted`, which holds the gate. False if the kernel
// refuses.
bool start_trapping(Code trusted);
bool is_on();
// For each new thread.
void arm_thread();
// For a thread or a child of vfork that a trapped call has made.
extern "C" void sea_arm_child();
// In the child: the first if it is still in the trap's handler.
void arm_after_clone();
void arm_after_fork();
// False if the processor cannot do that for one thread.
bool disarm_thread();
// Ends the trap for the whole process, or disarms just this child if its memory is its parent's. Needs a workspace, or
// libc.
bool stop_trapping();

// False in a child of vfork.
bool owns_memory();

}  // namespace sea::trap
