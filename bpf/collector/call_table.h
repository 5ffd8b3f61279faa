#pragma once

#include "bpf/shared.h"

namespace sea::collector {

// Tells the programs what to do about each system call, and where its arguments are.
void describe_calls(TracerSettings& settings);

}  // namespace sea::collector
