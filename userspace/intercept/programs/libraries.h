// Libraries whose names do not show what they are, such as tool.plugin. flush_libraries() covers only the others.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// The loader may search any directory for a library, so this flushes each of the job's files that has its name, and
// what those need in turn. Any directory in `name` is ignored.
void flush_library_named(Table& table, std::string_view name);
// The same for the libraries that a program or a library needs, if the job made it.
void flush_needed_libraries(Location& object);

}  // namespace sea::view
