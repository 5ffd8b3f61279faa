// Finds system calls that code makes by itself, where no wrapper can see them.
#pragma once

#include <string_view>

namespace sea::view {

// Whether these instructions load the number of a call that takes a path, and then enter the kernel.
// Reads all of them if they do not.
bool has_inline_path_call(std::string_view code);

}  // namespace sea::view
