// Which tasks a model is fitted to, which choose its settings, and which are kept back to evaluate it.
#pragma once

#include "history/task_log.h"

namespace sea::model {

using Tasks = std::vector<history::LoggedTask>;

inline constexpr size_t kFewestTasks = 40;

// Each is oldest first, and holds only tasks that succeeded. The rest, about a quarter, are kept back.
struct Split {
  Tasks training;
  Tasks validation;
};
// Both throw Refusal if there is too little to split.
Split split_by_time(Tasks tasks);
// No workflow is in two parts.
Split split_by_workflow(Tasks tasks);

// By which an evaluation knows the tasks that the model has seen, in whatever log they come.
uint64_t fingerprint_of(const predictor::Run& run);

}  // namespace sea::model
