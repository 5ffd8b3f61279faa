// Turns what the job asks to execute into what the kernel can find.
#pragma once

#include "intercept/programs/loading.h"
#include "view/resolve/mount.h"

namespace sea::view {

// Hands `execute` what the kernel must be asked for, so that `wanted` runs. Safe after vfork.
long with_kernel_paths(Table& table, const Execution& wanted, FunctionRef<long(const Execution&)> execute);

// execve(2), with sea-loader in the place of the program or of the script's interpreter. Safe after vfork.
long execute_in_loader(Table& table, const Execution& wanted);

}  // namespace sea::view
