#pragma once

#include "bpf/shared.h"

namespace sea::collector {

// Says what each system call of this architecture does with files, and where its arguments are.
void describe_calls(TracerSettings& settings);

}  // namespace sea::collector
