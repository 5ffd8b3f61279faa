#pragma once

#include "trace/format/trace_file.h"

namespace sea::trace {

enum class Backend : uint8_t { automatic, ebpf, preload };

struct SessionSettings {
  Backend backend;
  std::string output;
  std::vector<std::string> bases;
  std::vector<std::string> command;
  bool traps;  // whether the preload collector may trap the calls that go around libc
};

// Runs and traces a job, and returns the status to exit with. Throws Refusal only before the job has started.
int trace_job(const SessionSettings& settings);

}  // namespace sea::trace
