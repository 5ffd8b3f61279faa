#pragma once

#include "intercept/common/launch.h"
#include "trace/collect/preload/guest/member.h"

namespace sea::trace::preload {

// Says which program this process has become.
void announce_start();

// `exec` makes the call with the environment that it is given. Safe after vfork.
long execute(FunctionRef<long(char* const*)> exec, At path, const Launch& how);

}  // namespace sea::trace::preload
