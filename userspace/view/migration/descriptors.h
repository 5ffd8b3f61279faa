// What this process has open, found without the heap.
#pragma once

#include <string_view>

#include "support/fd.h"
#include "support/function_ref.h"
#include "table/records.h"

namespace sea::view {

// Calls `make`, which gives a descriptor or a negative error number. If the process has none free, calls it again with
// the limit on open files raised as far as it can be.
Fd with_spare_descriptors(FunctionRef<Fd()> make);
// Holds no descriptor while it calls `visit`, and can do without one. False if /proc cannot be read.
bool for_each_descriptor(FunctionRef<void(int)> visit);
// Never waits for the base, as fstat may.
bool quick_identity(int fd, Identity& out);
// Calls `visit` on each line of a file in /proc until it returns false. A long line is cut short.
void for_each_line(const char* path, FunctionRef<bool(std::string_view)> visit);
// Takes the first word off a line, with the blanks before it.
std::string_view take_word(std::string_view& line);

}  // namespace sea::view
