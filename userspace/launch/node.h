// Facts about this node and about Sea's own installation.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "support/mounts.h"
#include "support/sys.h"

namespace sea {

// Empty if it is not set.
std::string variable(const char* name);
std::map<std::string, std::string> own_environment();

enum class Medium : uint8_t { memory, disk, network };

struct FileSystem {
  Medium medium;
  std::string type;
  int64_t size;  // 0 if it has no limit
  int64_t free;
  uint32_t magic;  // as statfs gives it
  bool runs_programs = true;
};
std::optional<FileSystem> file_system_at(const std::string& path);

// The mount points of network file systems, judged by their types alone, since one of them may hang.
std::vector<std::string> network_mounts();

// Where Sea keeps what outlasts a run for this user. Empty if the environment names no place.
std::string state_directory();

std::string boot_id();
std::string own_program();
// Throws Refusal if it is missing.
std::string preload_library();
// The build of a preload library that starts soonest with this node's glibc.
std::string quickest_build_of(const std::string& library);

}  // namespace sea
