// What the loader needs beyond flush_libraries(), which covers only the files whose names show that they are libraries.
#pragma once

#include "intercept/programs/library_needs.h"
#include "view/resolve/location.h"

namespace sea::view {

// Makes the new directories and links of a search path on the base. The loader never looks again in a directory that
// it has found missing.
void flush_search_path(Table& table, std::string_view list, std::string_view origin = {});
// The loader may search any directory for a library, so this flushes each of the job's files that has its name, and
// what those need in turn. Any directory in `name` is ignored.
void flush_library_named(Table& table, std::string_view name);
// Another node's file is known only by its path, so this asks for the name in each directory of a search path.
void flush_library_of_peers(Table& table, std::string_view list, std::string_view name);
// Flushes the libraries that a program or a library needs, and its own search path, if the job made it.
void flush_needed_libraries(Location& object);

}  // namespace sea::view
