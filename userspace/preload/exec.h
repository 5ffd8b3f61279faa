#pragma once

#include "support/path.h"

namespace sea::preload {

struct Launch {
  char* const* arguments;
  char* const* environment;
  bool searches_path = false;
  bool falls_back_to_shell = false;  // for a file that the kernel does not recognise
};

// Returns only if it failed, with minus the error. Safe after vfork.
long launch(const char* file, const Launch& how);

}  // namespace sea::preload
