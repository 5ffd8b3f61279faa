#include "launch/cores.h"

#include <sched.h>

#include <algorithm>
#include <sstream>
#include <vector>

#include "launch/control_groups.h"
#include "launch/node.h"
#include "support/files.h"

namespace sea {

uint32_t allotted_cores() {
  std::vector<cpu_set_t> sets(16);  // room for 16,384 cores
  const size_t bytes = sets.size() * sizeof(cpu_set_t);
  int64_t cores = sched_getaffinity(0, bytes, sets.data()) == 0 ? CPU_COUNT_S(bytes, sets.data()) : 1;
  for (const ControlGroup& group : control_groups("cpu")) {
    const auto read = [&](const char* name) { return read_file(group.directory + name).value_or(""); };
    std::istringstream numbers{group.version_two ? read("/cpu.max")
                                                 : read("/cpu.cfs_quota_us") + read("/cpu.cfs_period_us")};
    int64_t quota = 0;
    int64_t period = 0;
    if (numbers >> quota >> period && quota > 0 && period > 0) cores = std::min(cores, (quota - 1) / period + 1);
  }
  const int64_t from_slurm = std::strtoll(variable("SLURM_CPUS_ON_NODE").c_str(), nullptr, 10);
  return static_cast<uint32_t>(from_slurm > 0 ? std::min(cores, from_slurm) : cores);
}

}  // namespace sea
