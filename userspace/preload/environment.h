// Keeps the run's two variables in the environment of every program that the job starts.
#pragma once

#include <string_view>

#include "support/function_ref.h"

namespace sea::preload {

// Unlike getenv, which the host may have replaced.
const char* find_variable(char* const* environment, std::string_view name);

// Calls `use` with `environment`, or with a copy on the stack that has what it lacks. It may be null.
long with_run_variables(char* const* environment, FunctionRef<long(char* const*)> use);

// If the parent passed an environment without them, takes them out again now that they have done their job.
void hide_added_variables();

}  // namespace sea::preload
