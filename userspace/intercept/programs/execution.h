// Turns what the job asks to execute into what the kernel can find.
#pragma once

#include "view/resolve/mount.h"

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
// Hands `execute` what the kernel must be asked for, so that `wanted` runs. Safe after vfork.
long with_kernel_paths(Table& table, const Execution& wanted, FunctionRef<long(const Execution&)> execute);

// Tells sea-loader a descriptor of the program and, after a blank, the path by which it was executed.
inline constexpr std::string_view kLoadVariable = "SEA_LOAD";
// execve(2), with sea-loader in the place of the program or of the script's interpreter. Safe after vfork.
long execute_in_loader(Table& table, const Execution& wanted);

}  // namespace sea::view
