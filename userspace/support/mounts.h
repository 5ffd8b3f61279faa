#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace sea {

struct Mount {
  uint64_t id = 0;
  std::string device;
  std::string root;  // the directory of its file system that it shows
  std::string path;
  bool read_only = false;
  std::string type;
  uint64_t parent = 0;
};

// As a process sees them. `process` is a directory in /proc.
std::vector<Mount> mounts(const std::string& process = "/proc/self");
// The one that a path leads into. Null only if there are none.
const Mount* mount_holding(const std::vector<Mount>& mounted, const std::string& path);

}  // namespace sea
