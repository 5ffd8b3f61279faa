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
  // Runs in that child, just before it starts the command.
  virtual void prepare_job() {}
  // Starts it there, and returns the error if it cannot.
  virtual int execute(const char* path, char* const* arguments) { return execv(path, arguments), errno; }
  // Readable when drain() has work. Negative if there is none to poll: drain() is called every few milliseconds anyway.
  [[nodiscard]] virtual int descriptor() const { return -1; }
  // Gives what has happened so far, and never waits.
  virtual void drain(Sink sink) = 0;
  // The job's first process has ended. Gives all that is left, files that are still open included.
  virtual void finish(Sink sink) = 0;
};

// `directory` holds Sea's libraries and helper programs. Both throw Refusal, with the cause and the cure.
std::unique_ptr<Collector> make_ebpf_collector(const std::string& directory);
std::unique_ptr<Collector> make_preload_collector(const std::string& directory, bool traps);

}  // namespace sea::trace
