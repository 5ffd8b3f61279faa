// Keeps the run's two variables in the environment of every program that the job starts.
#pragma once

#include "intercept/common/variables.h"

namespace sea::preload {

long with_run_variables(char* const* environment, FunctionRef<long(char* const*)> use);

void hide_added_variables();

}  // namespace sea::preload
