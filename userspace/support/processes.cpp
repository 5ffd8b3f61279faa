#include "support/processes.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "support/files.h"
#include "support/path.h"
#include "support/sys.h"

namespace sea {
namespace {

std::vector<pid_t> other_processes() {
  std::vector<pid_t> processes;
  for (const std::string& name : list_directory("/proc")) {
    std::string_view rest = name;
    const auto process = static_cast<pid_t>(take_number(rest));
    if (rest.empty() && process != getpid()) processes.push_back(process);
  }
  return processes;
}

// Not every kernel keeps these lists.
bool kernel_lists_children() { return access("/proc/thread-self/children", F_OK) == 0; }

std::vector<pid_t> listed_children(pid_t parent) {
  std::vector<pid_t> children;
  for (const std::string& thread : list_directory(proc_path(parent, "/task"))) {
    std::istringstream words{read_file(proc_path(parent, "/task/" + thread + "/children")).value_or("")};
    for (pid_t child = 0; words >> child;) children.push_back(child);
  }
  return children;
}

// In its innermost PID namespace, given its directory in /proc. Zero if it has ended.
pid_t own_number_of(const std::string& directory) {
  std::istringstream lines{read_file(directory + "/status").value_or("")};
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("NSpid:")) return std::stoi(line.substr(line.rfind('\t')));
  }
  return 0;
}

}  // namespace

std::string proc_path(pid_t process, std::string_view below) {
  return ("/proc/" + std::to_string(process)).append(below);
}

std::optional<TaskStatus> read_task_status(const std::string& directory) {
  constexpr int kFieldsBeforeUserTime = 9;
  const std::string text = read_file(directory + "/stat").value_or("");
  // The name may hold anything, so it runs to the last parenthesis.
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return {};
  TaskStatus status{text.substr(open + 1, close - open - 1)};
  std::istringstream fields{text.substr(close + 1)};
  fields >> status.state >> status.parent;
  std::string skipped;
  for (int field = 0; field < kFieldsBeforeUserTime; ++field) fields >> skipped;
  fields >> status.user_ticks;
  return status;
}

bool is_running(pid_t process) {
  // /proc can hide a set-uid process, and shows a zombie for one whose other threads live on.
  if (sys::call(SYS_kill, process, 0) == -ESRCH) return false;
  const auto status = read_task_status(proc_path(process));
  return !status || !status->has_ended() || list_directory(proc_path(process, "/task")).size() > 1;
}

std::vector<pid_t> own_processes() {
  std::vector<pid_t> processes = other_processes();
  if (geteuid() == 0) return processes;
  std::erase_if(processes, [](pid_t process) {
    struct stat status {};
    return sys::stat(AT_FDCWD, proc_path(process).c_str(), status) != 0 || status.st_uid != geteuid();
  });
  return processes;
}

pid_t find_thread(uint64_t pid_namespace, pid_t number) {
  if (pid_namespace == 0) return 0;
  for (const pid_t process : own_processes()) {
    if (sys::namespace_at(proc_path(process, "/ns/pid").c_str()) != pid_namespace) continue;
    for (const std::string& thread : list_directory(proc_path(process, "/task"))) {
      if (own_number_of(proc_path(process, "/task/" + thread)) == number) return std::stoi(thread);
    }
  }
  return 0;
}

bool is_init(pid_t process) { return own_number_of(proc_path(process)) == 1; }

std::vector<pid_t> children_of(pid_t parent) {
  if (kernel_lists_children()) return listed_children(parent);
  std::vector<pid_t> children = other_processes();
  std::erase_if(children, [&](pid_t process) {
    return read_task_status(proc_path(process)).value_or(TaskStatus{}).parent != parent;
  });
  return children;
}

std::vector<pid_t> descendants_of(pid_t ancestor, pid_t spared) {
  std::multimap<pid_t, pid_t> by_parent;
  for (const pid_t process : kernel_lists_children() ? std::vector<pid_t>{} : own_processes())
    by_parent.emplace(read_task_status(proc_path(process)).value_or(TaskStatus{}).parent, process);
  std::vector<pid_t> found{ancestor};
  for (size_t index = 0; index < found.size(); ++index) {
    const pid_t parent = found[index];
    for (const pid_t child : listed_children(parent)) by_parent.emplace(parent, child);
    while (const auto child = by_parent.extract(parent)) {
      if (child.mapped() != spared) found.push_back(child.mapped());
    }
  }
  found.erase(found.begin());
  return found;
}

}  // namespace sea
