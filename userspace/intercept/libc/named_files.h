// Files that the environment names, and that libc, the loader or a sanitizer opens without passing through the view.
#pragma once

#include "table/table.h"

namespace sea::preload {

// Gets the base ready for a program that this process is about to become, with this environment. Safe after vfork.
void prepare_named_files(view::Table& table, char* const* environment);

}  // namespace sea::preload
