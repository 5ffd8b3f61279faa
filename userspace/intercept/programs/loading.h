// Has a loader of Sea's run a program. It needs no run, so `sea trace` does so too. All of it is safe after vfork.
#pragma once

#include "intercept/programs/program_file.h"
#include "support/function_ref.h"

namespace sea::view {

inline size_t count_of(char* const* words) {
  size_t count = 0;
  while (words != nullptr && words[count] != nullptr) ++count;
  return count;
}

struct Execution {
  const char* path;
  char* const* arguments;
  char* const* environment;
};
// Hands `execute` what the kernel would make of a script.
long interpret(const Script& script, const Execution& wanted, FunctionRef<long(const Execution&)> execute);

// Tells the loader a descriptor of the program and, after a blank, the path by which it was executed.
inline constexpr std::string_view kLoadVariable = "SEA_LOAD";
// execve(2), with `loader` in the place of the program or of the script's interpreter. `name` is that path.
long load(const char* loader, const Execution& wanted, const char* name, int interpreters_left = kMostInterpreters);

}  // namespace sea::view
