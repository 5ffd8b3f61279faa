// Finished tasks with their scripts, one JSON object a line. docs/predictor.md describes the format.
#pragma once

#include "history/store.h"

namespace sea::history {

struct LoggedTask {
  predictor::Run run;
  std::string script;
  std::string workflow;  // may be empty
};

// "-" is standard input. Throws Refusal: "FILE:LINE: cause; cure".
void read_task_log(const std::string& path, FunctionRef<void(LoggedTask)> take);
// With its newline.
std::string task_log_line(const LoggedTask& task);

// The runs that succeeded and whose scripts were kept, oldest first.
std::vector<LoggedTask> tasks_with_scripts(const Store& store, const std::vector<Record>& records);

}  // namespace sea::history
