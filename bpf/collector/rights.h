// What sea-collector may do, and what its caller may.
#pragma once

#include <sys/types.h>

#include <stdexcept>

#include "bpf/shared.h"

namespace sea::collector {

// A reason not to go on, ready to show: it names the cause and the cure.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

bool has_right_to_trace();
void describe_caller(TracerSettings& settings);
// A pidfd. Throws Refusal unless the kernel would let the caller inspect that
// process through ptrace.
int open_callers_process(pid_t process);
// For good. Throws Refusal.
void drop_capabilities();

}  // namespace sea::collector
