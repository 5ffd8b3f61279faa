// What an ELF file asks of the dynamic loader.
#pragma once

#include "support/function_ref.h"
#include "support/path.h"

namespace sea::view {

// Visits the libraries that the file needs, and its lists of where to search, each with its tag. Any other kind of file
// has none.
void for_each_need(int fd, FunctionRef<void(int64_t, std::string_view)> visit);

// Whether the loader would look for a program's libraries relative to where its file is.
bool searches_from_origin(const char* path);

// Appends an item of such a list to `path`, with `origin` in the place of $ORIGIN unless that is empty.
PathText& expand_origin(std::string_view item, std::string_view origin, PathText& path);

}  // namespace sea::view
