// The history's record of what a job's software touched. docs/history.md describes the format.
#pragma once

#include <string_view>

#include "run/summary/usage.h"

namespace sea::history {

inline constexpr size_t kLargestStartup = 8 << 20;

std::string encode(const mover::Startup& startup);
// Leaves out whatever is not a whole step with a plain absolute path.
mover::Startup decode_startup(std::string_view bytes);

}  // namespace sea::history
