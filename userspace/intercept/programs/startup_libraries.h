// The dynamic loader finds the libraries that a program is linked to before Sea's own has started, and so on the base.
#pragma once

#include "table/table.h"

namespace sea::view {

// One of the operating system's own, which knows nothing of what the job has made unless its environment says so.
inline bool is_system_program(std::string_view path) {
  return (starts_with(path, "/usr/bin/") || starts_with(path, "/bin/") || starts_with(path, "/usr/lib")) &&
         path.find("/..") == std::string_view::npos;
}

// Flushes the job's libraries, unless the program that the kernel finds at `path` can start without them. Safe after
// vfork.
int flush_startup_libraries(Table& table, const char* path, char* const* environment);

}  // namespace sea::view
