#include "launch/control_groups.h"

#include <filesystem>
#include <sstream>

#include "launch/node.h"
#include "support/files.h"

namespace sea {

std::vector<ControlGroup> control_groups(const std::string& controller) {
  const std::string root = variable("SEA_SYSTEM_ROOT");
  std::vector<ControlGroup> groups;
  std::istringstream lines{read_file(root + "/proc/self/cgroup").value_or("")};
  for (std::string line; std::getline(lines, line);) {
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = ',' + line.substr(first + 1, second - first - 1) + ',';
    const bool version_two = controllers == ",,";
    if (!version_two && controllers.find(',' + controller + ',') == std::string::npos) continue;
    const std::string top = root + "/sys/fs/cgroup" + (version_two ? "" : '/' + controller);
    for (std::filesystem::path group = line.substr(second + 1);; group = group.parent_path()) {
      groups.push_back({top + group.string(), version_two});
      if (!group.has_relative_path()) break;
    }
  }
  return groups;
}

}  // namespace sea
