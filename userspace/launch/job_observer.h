// Something that follows a run's job from outside, as a tracer does. The calls come in the order of their declarations.
#pragma once

#include <string_view>

namespace sea {

class JobObserver {
 public:
  JobObserver() = default;
  JobObserver(const JobObserver&) = delete;
  JobObserver& operator=(const JobObserver&) = delete;
  virtual ~JobObserver() = default;

  // Just before the job's first process is forked. Throws Refusal.
  virtual void prepare(std::string_view /*run_directory*/) {}
  // In that process, which it ends if the job must not start.
  virtual void enter() {}
  // Does not wait.
  virtual void note_end(int /*wait_status*/) {}
  // Given the status that the run would exit with, gives the one to exit with.
  virtual int finish(int status) { return status; }
};

}  // namespace sea
