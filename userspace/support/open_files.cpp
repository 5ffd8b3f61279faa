#include "support/open_files.h"

#include <sys/sysmacros.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "support/container_paths.h"
#include "support/files.h"
#include "support/path.h"
#include "support/processes.h"
#include "support/sys.h"

namespace sea {
namespace {

bool is_below(std::string_view path, const std::vector<std::string>& directories) {
  return std::any_of(directories.begin(), directories.end(),
                     [&](const std::string& directory) { return is_within(path_on_node(path), directory); });
}

std::vector<std::string> locks_in(const std::string& information) {
  std::vector<std::string> locks;
  std::istringstream lines{read_file(information).value_or("")};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("lock:")) locks.push_back(line.substr(line.find(": ") + 2));
  }
  return locks;
}

void add_descriptors(pid_t process, const std::vector<std::string>& directories, HolderMap& holders) {
  for (const std::string& fd : list_directory(proc_path(process, "/fd"))) {
    const std::string link = proc_path(process, "/fd/" + fd);
    struct stat file {};
    struct stat description {};  // the link's mode is the descriptor's
    if (!is_below(read_link(link), directories) || sys::stat(AT_FDCWD, link.c_str(), file, 0) != 0) continue;
    if (!S_ISREG(file.st_mode) || sys::stat(AT_FDCWD, link.c_str(), description) != 0) continue;
    const std::string information = proc_path(process, "/fdinfo/" + fd);
    holders[{file.st_dev, file.st_ino}].push_back(
        {process, (description.st_mode & S_IWUSR) != 0, false, information, locks_in(information)});
  }
}

void add_mappings(pid_t process, const std::vector<std::string>& directories, HolderMap& holders) {
  std::istringstream lines{read_file(proc_path(process, "/maps")).value_or("")};
  for (std::string line; std::getline(lines, line);) {
    const size_t path = line.find('/');
    if (path == std::string::npos || !is_below(std::string_view{line}.substr(path), directories)) continue;
    std::istringstream fields{line};
    std::string range;
    std::string permissions;
    std::string offset;
    unsigned major = 0;
    unsigned minor = 0;
    char colon = 0;
    uint64_t inode = 0;
    fields >> range >> permissions >> offset >> std::hex >> major >> colon >> minor >> std::dec >> inode;
    holders[{makedev(major, minor), inode}].push_back({process, permissions.ends_with('s'), true});
  }
}

}  // namespace

HolderMap find_holders(const std::vector<std::string>& directories, bool with_mappings) {
  constexpr int kMostPasses = 8;
  HolderMap holders;
  std::set<pid_t> seen;
  // A process may hand a descriptor to a new child and close its own while we look, so we look for new ones.
  for (int pass = 0, found = 1; pass < kMostPasses && found > 0; ++pass) {
    found = 0;
    for (const pid_t process : own_processes()) {
      if (!seen.insert(process).second) continue;
      ++found;
      add_descriptors(process, directories, holders);
      if (with_mappings) add_mappings(process, directories, holders);
    }
  }
  return holders;
}

bool is_in_view(pid_t process, const std::string& library) {
  constexpr int kLooks = 100;
  for (int look = 0; look < kLooks; ++look, sys::sleep(2 * kMillisecond)) {
    const std::string maps = read_file(proc_path(process, "/maps")).value_or("");
    const auto has = [&](std::string_view name) { return maps.find(name) != std::string::npos; };
    if (has(last_component(library)) || has(kLoaderName) || !is_running(process)) return true;
    // The loader maps a preload library before libc.
    const bool starting = maps.find("/libc.so") == std::string::npos && maps.find("/libc-") == std::string::npos;
    if (!starting || (look > 2 && !maps.empty() && maps.find("/ld-") == std::string::npos)) break;
  }
  return false;
}

bool is_in_run(pid_t process, const std::string& library, const std::string& table) {
  constexpr int kLooks = 25;  // the library maps the table as it starts
  for (int look = 0; look < kLooks && is_in_view(process, library); ++look, sys::sleep(2 * kMillisecond)) {
    if (read_file(proc_path(process, "/maps")).value_or("").find(table) != std::string::npos || !is_running(process))
      return true;
  }
  return false;
}

const std::vector<Holder>& holders_of(const HolderMap& holders, FileKey file) {
  static const std::vector<Holder> nobody;
  const auto found = holders.find(file);
  return found != holders.end() ? found->second : nobody;
}

}  // namespace sea
