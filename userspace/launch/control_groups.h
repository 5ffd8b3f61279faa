#pragma once

#include <string>
#include <vector>

namespace sea {

struct ControlGroup {
  std::string directory;
  bool version_two;
};

// This process's groups that could have this controller, and all above them: Slurm sets its limits on the job, above
// the task's own group. SEA_SYSTEM_ROOT, for tests, is put before the paths of /proc and /sys.
std::vector<ControlGroup> control_groups(const std::string& controller);

}  // namespace sea
