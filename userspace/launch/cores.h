#pragma once

#include <cstdint>

namespace sea {

// The cores that the job may use: the least that its affinity, its control groups' quotas and Slurm allow.
uint32_t allotted_cores();

}  // namespace sea
