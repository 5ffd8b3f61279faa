// One run of a scheduler's command. Nothing here waits for it, since it hangs whenever its controller does.
#pragma once

#include <sys/types.h>

#include <string>

#include "support/fd.h"

namespace sea::run {

class SchedulerQuery {
 public:
  explicit SchedulerQuery(const char* line_of_shell);
  SchedulerQuery(const SchedulerQuery&) = delete;
  SchedulerQuery& operator=(const SchedulerQuery&) = delete;
  ~SchedulerQuery() { cancel(); }

  // Takes what it has written so far.
  bool has_ended();
  // Kills it, and whatever it has started.
  void cancel() const;

  [[nodiscard]] const std::string& output() const { return output_; }
  [[nodiscard]] bool command_is_missing() const { return command_is_missing_; }

 private:
  pid_t process_ = 0;
  Fd pipe_;
  std::string output_;
  bool command_is_missing_ = false;
};

}  // namespace sea::run
