// A way to watch a job. The calls come in the order in which they are declared, on one thread.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <memory>
#include <string>

#include "trace/format/events.h"

namespace sea::trace {

class Collector {
 public:
  Collector() = default;
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  virtual ~Collector() = default;

  [[nodiscard]] virtual const char* name() const = 0;
  // `job` is a child of this process, which waits until this returns. Throws Refusal.
  virtual void follow(pid_t job) = 0;
  // The same for a process that is no child of this one, and will start `command` in a run by itself.
  virtual void follow_in_run(pid_t job, const std::vector<std::string>& command) = 0;
  // Whether it sees every system call, and so needs a run's view to announce the ones that it serves.
  [[nodiscard]] virtual bool is_in_kernel() const = 0;
  // To add to the job's environment, as NAME=VALUE.
  [[nodiscard]] virtual std::vector<std::string> variables() const { return {}; }
  // Starts the command in the child, and returns the error if it cannot.
  virtual int execute(const char* path, char* const* arguments) { return execv(path, arguments), errno; }
  // Readable when drain() has work. Negative if there is none to poll: drain() is called every few milliseconds anyway.
  [[nodiscard]] virtual int descriptor() const { return -1; }
  // Gives what has happened so far, and never waits.
  virtual void drain(Sink sink) = 0;
  // In a run, the first process's parent tells how it ended.
  virtual void note_end(int /*wait_status*/) {}
  // The job's first process has ended. Gives all that is left, files that are still open included.
  virtual void finish(Sink sink) = 0;
};

enum class Backend : uint8_t { automatic, ebpf, preload };

// `directory` holds Sea's libraries and helper programs. Both throw Refusal, with the cause and the cure.
std::unique_ptr<Collector> make_ebpf_collector(const std::string& directory);
std::unique_ptr<Collector> make_preload_collector(const std::string& directory, bool traps);
// Gives `use` the first collector that `backend` allows, and the next if either throws Refusal. Returns why eBPF was
// passed over, if it was.
std::string choose_collector(Backend backend, const std::string& directory, bool traps,
                             FunctionRef<void(std::unique_ptr<Collector>)> use);
void mention_stand_in(const std::string& why_not_ebpf);

}  // namespace sea::trace
