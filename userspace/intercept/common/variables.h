// Keeps a preload library, and the variable that it needs, in the environment of every program that the job starts.
#pragma once

#include <string_view>

#include "support/function_ref.h"

namespace sea::preload {

struct Variables {
  std::string_view name;
  std::string_view marker;  // a variable that says that the parent's environment had neither
  bool library_comes_first;
  std::string_view superseded_library;  // the name of one that is taken out of the list, if any
};

// Unlike getenv, which the host may have replaced.
const char* find_variable(char* const* environment, std::string_view name);

// Calls `use` with `environment`, or with a copy on the stack that has what it lacks. It may be null, and
// `library` may be empty.
long with_variables(const Variables& variables, std::string_view value, std::string_view library,
                    char* const* environment, FunctionRef<long(char* const*)> use);

// If the parent passed an environment without them, takes them out again now that they have done their job.
void hide_variables(const Variables& variables);

// Takes a variable out of this process's environment, and gives its value or null.
char* take_variable(std::string_view name);
// Whether this process's LD_PRELOAD has a library of this name.
bool is_preloading(std::string_view name);
// Takes the library of this name out of this process's LD_PRELOAD.
void stop_preloading(std::string_view name);

// For the functions that start a shell from inside libc, with the process's own environment.
void with_environ(char* const* environment, FunctionRef<void()> start_shell);

}  // namespace sea::preload
