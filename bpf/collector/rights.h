// What sea-collector may do, and what its caller may.
#pragma once

#include <sys/types.h>

#include "bpf/shared.h"
#include "support/fd.h"

namespace sea::collector {

bool has_right_to_trace();
void describe_caller(TracerSettings& settings);
// A pidfd. Throws Refusal unless the kernel would let the caller inspect that process through ptrace.
Fd open_callers_process(pid_t process);
// For good. Throws Refusal.
void drop_capabilities();

}  // namespace sea::collector
