#include "run/cluster/lone_process.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "launch/node.h"
#include "support/files.h"
#include "support/processes.h"
#include "table/header.h"

namespace sea::run {
namespace {

TaskStatus status_of_process(pid_t process) { return read_task_status(proc_path(process)).value_or(TaskStatus{}); }

// That is how a shell marks a background command. Its `wait` for one can give way to a trap, which may use the files.
bool ignores_interrupts(pid_t process) {
  constexpr std::string_view kField = "\nSigIgn:";
  const std::string status = read_file(proc_path(process, "/status")).value_or("");
  const size_t at = status.find(kField);
  return at == std::string::npos || (std::strtoull(&status[at + kField.size()], nullptr, 16) >> (SIGINT - 1) & 1) != 0;
}

// Yama hides the first file, and some kernels leave the second empty.
bool is_in_wait(pid_t process) {
  if (const std::string call = read_file(proc_path(process, "/syscall")).value_or(""); !call.empty()) {
    const long number = std::strtol(call.c_str(), nullptr, 10);
    return number == SYS_wait4 || number == SYS_waitid || number == SYS_rt_sigsuspend;
  }
  const std::string function = read_file(proc_path(process, "/wchan")).value_or("");
  return function.starts_with("do_wait") || function.find("sigsuspend") != std::string::npos;
}

// A parent may not yet have had its turn since it forked.
bool comes_to_wait(pid_t process) {
  constexpr int kMostLooks = 2000;
  constexpr int kMostLooksAsleep = 10;
  for (int looks = 0, asleep = 0; looks < kMostLooks && asleep < kMostLooksAsleep; ++looks) {
    if (list_directory(proc_path(process, "/task")).size() != 1) return false;
    if (is_in_wait(process)) return true;
    const char state = status_of_process(process).state;
    if (state != 'R' && state != 'D') ++asleep;
    sys::sleep(kMillisecond);
  }
  return false;
}

// Sea's own processes are the supervisor's children too, and so are the helpers of an earlier step until they end.
bool is_outside_job(pid_t process) {
  constexpr std::array kHelpers{"sea", "sea-peer", "signal-witness", "srun",
                                "ssh", "orted",    "prted",          "hydra_pmi_proxy"};
  if (std::ranges::count(kHelpers, status_of_process(process).name) == 0 &&
      read_link(proc_path(process, "/exe")) != own_program())
    return false;
  const std::string environment = '\0' + read_file(proc_path(process, "/environ")).value_or("");
  return environment.find('\0' + std::string{view::kRunVariable} + '=') == std::string::npos;
}

bool is_only_child(pid_t child, pid_t parent, pid_t supervisor) {
  return std::ranges::all_of(children_of(parent), [&](pid_t other) {
    return other == child || (parent == supervisor && is_outside_job(other)) || !is_running(other);
  });
}

}  // namespace

bool does_job_wait_for_this_process(pid_t supervisor) {
  pid_t process = getpid();
  if (!is_only_child(0, process, supervisor)) return false;
  for (pid_t parent = getppid(); parent != supervisor; parent = status_of_process(process).parent) {
    // Once it waits, it has started the whole of a pipeline.
    if (parent <= 1 || (ignores_interrupts(process) && !ignores_interrupts(parent)) || !comes_to_wait(parent) ||
        !is_only_child(process, parent, supervisor))
      return false;
    process = parent;
  }
  return is_only_child(process, supervisor, supervisor);
}

}  // namespace sea::run
