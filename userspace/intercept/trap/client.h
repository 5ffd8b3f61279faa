// What the trap asks of its client, `sea run` or `sea trace`. Each defines these, and is linked with a trap of its own.
#pragma once

#include <atomic>
#include <span>

#include "intercept/common/words.h"
#include "support/function_ref.h"

namespace sea::trap::client {

// These run in a workspace.

// Gives the result of a trapped call, or nothing to have it passed on.
preload::Handled serve(long number, const preload::Words& word);
// Turns the path that the kernel has given for a file into the one that the program knows. False if it has none now.
bool show_path(PathText& path);
// A trapped call is about to end the trap, perhaps by installing a filter that no child could be trapped under.
void before_giving_up(bool is_for_filter);

// This runs in the bare handler, before a trapped call makes a thread or a process with these flags of clone.
void before_clone(long flags);

// The rest are needed only beside glibc, and run in its wrappers.

// Called once. `start` is false if the trap cannot work in this process.
void decide_on_trap(FunctionRef<bool()> start);
// A call through libc is about to displace the trap. This must call stop_trapping().
void make_way();
// Words that the job shares, in which the trap remembers files. There may be none.
std::span<std::atomic<uint64_t>> files_without_calls();
// From now on each new program must look whether it is being debugged.
void note_debugger();

}  // namespace sea::trap::client
