#pragma once

#include "intercept/common/launch.h"
#include "support/path.h"

namespace sea::preload {

// Returns only if it failed, with minus the error. Safe after vfork.
long launch(const char* file, const Launch& how);

}  // namespace sea::preload
