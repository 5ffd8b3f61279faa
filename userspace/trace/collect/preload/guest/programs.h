#pragma once

#include "intercept/common/launch.h"
#include "trace/collect/preload/guest/member.h"

namespace sea::trace::preload {

// Says which program this process has become.
void announce_start(const char* path, char* const* arguments);

// `exec` makes the call with the environment that it is given, unless the program starts in the loader. `flags` are
// those of execveat. Safe after vfork.
long execute(FunctionRef<long(char* const*)> exec, At path, const Launch& how, int flags = 0);

}  // namespace sea::trace::preload
