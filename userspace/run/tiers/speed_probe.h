// Measures a base in a second or two, on temporary files of its own.
#pragma once

#include <string>

#include "support/sys.h"

namespace sea::run {

struct MeasuredSpeed {
  Nanoseconds create_and_remove;  // one empty file
  int64_t bytes_written;
  Nanoseconds writing;  // those, until they were synced
  Nanoseconds syncing;  // a single byte
};

// Leaves nothing in the directory, even if a signal comes to end the process. Throws Refusal.
MeasuredSpeed measure_speed(const std::string& directory);

}  // namespace sea::run
