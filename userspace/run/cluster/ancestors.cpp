#include "run/cluster/ancestors.h"

#include <unistd.h>

#include <sstream>

#include "launch/node.h"
#include "support/files.h"
#include "support/processes.h"

namespace sea::run {
namespace {

pid_t parent_of(pid_t process) { return read_task_status(proc_path(process)).value_or(TaskStatus{}).parent; }

// The environment of a scheduler's daemon cannot be read, which ends the search just as well.
pid_t first_to_have(const char* name) {
  const std::string entry = '\0' + std::string{name} + '=' + variable(name) + '\0';
  for (pid_t process = getpid();;) {
    const pid_t parent = parent_of(process);
    if (('\0' + read_file(proc_path(parent, "/environ")).value_or("")).find(entry) == std::string::npos) return process;
    process = parent;
  }
}

}  // namespace

pid_t process_that_set(const char* name) { return parent_of(first_to_have(name)); }

time_t time_when_set(const char* name) {
  constexpr int kFieldsFromNameToStart = 19;
  const std::string status = read_file(proc_path(first_to_have(name), "/stat")).value_or("");
  std::istringstream fields{status.substr(status.rfind(')') + 1)};
  std::string skipped;
  for (int field = 0; field < kFieldsFromNameToStart; ++field) fields >> skipped;
  int64_t ticks_from_boot = 0;
  if (!(fields >> ticks_from_boot)) return time(nullptr);
  return time(nullptr) - sys::clock(CLOCK_BOOTTIME) / kSecond + ticks_from_boot / sysconf(_SC_CLK_TCK);
}

}  // namespace sea::run
