// Has the kernel turn a thread's system calls into SIGSYS, apart from those made in one range of addresses. Linux calls
// this Syscall User Dispatch. It needs no privilege and takes none away, and neither a child nor the next program
// inherits it.
//
// Code in this folder runs in a signal handler on the program's threads, whose thread pointer may be null or Go's. So
// outside a Workspace it uses no thread-local variable, no errno and no sys::call.
#pragma once

#include <elf.h>

#include <span>

#include "intercept/trap/machine.h"

namespace sea::trap {

inline constexpr int kSetDispatch = 59;  // PR_SET_SYSCALL_USER_DISPATCH

using Code = std::span<const char>;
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
void disarm_thread();
// Ends the trap for the whole process, or for just this child if its memory is its parent's.
void stop_trapping();

// False in a child of vfork.
bool owns_memory();

}  // namespace sea::trap
