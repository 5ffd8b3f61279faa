// Finds which parts of its large files a job has used, from what the page cache holds of them. That shows reads through
// mappings and streams too. Each of these opens files on the base, and so may hang.
#pragma once

#include "run/summary/usage.h"

namespace sea::run {

// Starts and ends in kibibytes. Empty if that is all of the file or none, or if there is no telling.
std::vector<uint32_t> cached_ranges(const std::string& path);

mover::Startup with_used_ranges(mover::Startup startup);

}  // namespace sea::run
