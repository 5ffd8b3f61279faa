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

}  // namespace sea::view
