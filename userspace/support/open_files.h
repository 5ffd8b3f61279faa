// Which processes have a file open or mapped, according to /proc.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace sea {

// Runs the programs that will not load the preload library.
inline constexpr std::string_view kLoaderName = "sea-loader";

struct Holder {
  pid_t process;
  bool writes = false;
  bool maps = false;
  std::string information;         // the path of its descriptor's fdinfo
  std::vector<std::string> locks;  // each as the kernel describes it, which is the same for all who share it
};

using FileKey = std::pair<uint64_t, uint64_t>;  // device and inode
using HolderMap = std::map<FileKey, std::vector<Holder>>;

// The other processes that hold files below these directories. Reading their mappings as well is slower.
HolderMap find_holders(const std::vector<std::string>& directories, bool with_mappings);
const std::vector<Holder>& holders_of(const HolderMap& holders, FileKey file);
// Whether a process has the preload library, or is just starting a program that will. True if it has ended.
bool is_in_view(pid_t process, const std::string& library);
// The same, but false too for one that has the library and has left the run, and so does not map its table.
bool is_in_run(pid_t process, const std::string& library, const std::string& table);

}  // namespace sea
