#pragma once

#include "trace/collect/collector.h"
#include "trace/format/recorder.h"

namespace sea::trace {

struct SessionSettings {
  Backend backend;
  std::string output;
  std::vector<std::string> bases;
  std::vector<std::string> command;
  bool traps;  // whether the preload collector may trap the calls that go around libc
};

// Runs and traces a job, and returns the status to exit with. Throws Refusal only before the job has started.
int trace_job(const SessionSettings& settings);

// For a job that starts now, with this process's working directory and environment.
Beginning beginning_of(const SessionSettings& settings, const Collector& collector);
std::vector<std::string> environment_entries();
// Waits a moment, and gives `record` what has happened. True if `other` is readable.
bool await_events(Collector& collector, TraceWriter& writer, int other, Sink record);
// What the user is told once the trace is written.
void mention_trace(const std::string& path, const std::string& backend, uint64_t events, uint64_t lost, uint64_t bytes);

}  // namespace sea::trace
