// What /proc says about processes.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sea {

struct TaskStatus {
  std::string name;
  char state = '?';
  pid_t parent = 0;
  uint64_t user_ticks = 0;

  [[nodiscard]] bool has_ended() const { return state == 'Z' || state == 'X'; }
};

std::string proc_path(pid_t process, std::string_view below = {});
// `directory` is a process's or a thread's.
std::optional<TaskStatus> read_task_status(const std::string& directory);
bool is_running(pid_t process);
// This user's processes, but for the caller.
std::vector<pid_t> own_processes();
// The number here of one of their threads, given its number in a PID namespace. Zero if there is none.
pid_t find_thread(uint64_t pid_namespace, pid_t number);
// Whether it is the first of a PID namespace, and so adopts the orphans there.
bool is_init(pid_t process);
std::vector<pid_t> children_of(pid_t parent);
// Without `spared` and what is below it.
std::vector<pid_t> descendants_of(pid_t ancestor, pid_t spared);

}  // namespace sea
