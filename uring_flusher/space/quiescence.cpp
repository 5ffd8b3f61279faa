#include "uring_flusher/space/quiescence.h"

#include <string>

#include "support/backoff.h"
#include "support/files.h"
#include "support/processes.h"
#include "support/sys.h"

namespace sea::mover {
namespace {

constexpr Nanoseconds kTimeout = 5 * kSecond;

// The parent of a vfork sleeps uninterruptibly, as a thread in the middle of a write may.
bool is_waiting_for_child(const std::string& thread) {
  const std::string call = read_file(thread + "/syscall").value_or("");
  const long number = std::strtol(call.c_str(), nullptr, 10);
  constexpr long kClone3 = 435;
#ifdef SYS_vfork
  if (number == SYS_vfork) return true;
#endif
  if (number == SYS_clone || number == kClone3) return true;
  const std::string place = read_file(thread + "/wchan").value_or("");
  return place.find("clone") != std::string::npos || place.find("fork") != std::string::npos;
}

bool has_moved_on(const std::string& thread, uint64_t ticks_at_start) {
  const auto status = read_task_status(thread);
  if (!status || status->has_ended() || status->state == 'S' || status->user_ticks >= ticks_at_start + 3) return true;
  return status->state == 'D' && is_waiting_for_child(thread);
}

}  // namespace

bool wait_for_quiescence(const std::vector<pid_t>& processes, std::span<const std::atomic<int32_t>> transferring) {
  struct Thread {
    std::string directory;
    pid_t id;
    uint64_t ticks;
  };
  std::vector<Thread> threads;
  for (const pid_t process : processes) {
    for (const std::string& id : list_directory(proc_path(process, "/task"))) {
      const std::string directory = proc_path(process, "/task/" + id);
      threads.push_back({directory, std::stoi(id), read_task_status(directory).value_or(TaskStatus{}).user_ticks});
    }
  }
  Backoff backoff{kMillisecond, kMillisecond, kTimeout};
  do {
    std::erase_if(threads, [&](const Thread& thread) {
      return has_moved_on(thread.directory, thread.ticks) &&
             (transferring[thread.id % transferring.size()] != thread.id || !is_running(thread.id));
    });
  } while (!threads.empty() && backoff.wait());
  return threads.empty();
}

}  // namespace sea::mover
