// Keeps the run's two variables in the environment of every program that the job starts.
#pragma once

#include "intercept/common/variables.h"

namespace sea::preload {

// Whatever refuses the run's library would refuse this one too.
inline constexpr std::string_view kTracerLibrary = "libsea-trace.so";

long with_run_variables(char* const* environment, FunctionRef<long(char* const*)> use);

void hide_added_variables();
// For a program that sea-loader runs. musl's loader would refuse the library, and an emulator would stack a second
// view on the first.
void hide_library();
// Calls `use` with the environment, or with a copy that does not preload the library.
long without_library(char* const* environment, FunctionRef<long(char* const*)> use);
// Whether this process's environment has the library loaded into programs.
bool is_preloaded();

}  // namespace sea::preload
