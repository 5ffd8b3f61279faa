// Whether this node lets Sea trap the system calls of programs that go around libc.
#pragma once

#include <string>

namespace sea::run {

std::string loader_path();
// Why not, or nothing. Throws Refusal if SEA_TRAP has a value that means nothing.
std::string objection_to_trap();

// Sea's own calls must reach the base, even when a job has started it.
void leave_trap();

}  // namespace sea::run
