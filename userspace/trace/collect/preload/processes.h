// Turns what the job's processes say of themselves and their children, and what /proc says, into Fork, Exec and Exit.
#pragma once

#include <optional>
#include <unordered_map>

#include "trace/collect/preload/open_files.h"

namespace sea::trace::preload {

class Processes {
 public:
  explicit Processes(OpenFiles& files) : files_{files} {}

  void follow(pid_t first);
  // Sees every message, since any may be the first from its process.
  void take(const Message& message, const Texts& texts, Sink sink);

  // These three only look. bury() ends the processes that they found dead.
  void note_end_of_first(int wait_status, const Usage& usage);
  void watch_first();
  void survey();
  void bury(Sink sink);

  void finish(Sink sink);

 private:
  // A program that was about to start, and has not been heard from.
  struct Announced {
    Exec exec;
    std::string path;
  };
  struct Process {
    uint32_t id = 0;
    uint32_t parent = 0;
    Nanoseconds start = 0;
    Exec program;  // that has reported, in this process or before it was forked
    std::optional<Announced> announced;
    std::unordered_map<uint32_t, Nanoseconds> cpu_waits;  // by thread
    Nanoseconds first_cpu_wait = 0;                       // before `start`
    Nanoseconds mutex_wait = 0;
    Usage usage;
    Usage of_children;
    Usage passed_to_parent;
    std::optional<int32_t> status;
    bool ended = false;
    bool gone = false;

    void note_cpu_wait(uint32_t thread, Nanoseconds total) { cpu_waits[thread] = std::max(cpu_waits[thread], total); }
  };

  Process& begin(uint32_t id, uint32_t parent, Nanoseconds time, Sink sink);
  Process& known(uint32_t id, uint32_t parent, Nanoseconds time, Sink sink);
  void start_program(Process& process, Announced program, Sink sink);
  void settle_announced(Process& process, Nanoseconds time, bool ran_to_its_end, Sink sink);
  void reap(const Message& message, Sink sink);
  void end(Process& process, Nanoseconds time, Sink sink);
  void pass_to_parent(Process& process, const Usage& total);
  bool is_beyond_preload(const std::string& path);
  static void sample(Process& process);

  OpenFiles& files_;
  std::unordered_map<uint32_t, Process> processes_;
  std::unordered_map<std::string, bool> beyond_preload_;
  std::vector<uint32_t> vanished_;
  uint32_t first_ = 0;
  std::optional<Message> first_reaped_;
};

}  // namespace sea::trace::preload
