// Begins pass-through for code in this process that the preload library has entered, but whose calls it would not see.
#pragma once

#include "table/table.h"

namespace sea::view {

// Examines the program and the libraries that have been loaded since the last call, and makes this process an
// unintercepted process if one of them goes around libc. For ordinary code it makes no system call. It takes the
// loader's lock, so it is not for signal handlers.
void review_loaded_code(Table& table);

}  // namespace sea::view
