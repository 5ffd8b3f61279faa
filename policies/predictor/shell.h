// Reads a shell script just far enough to see which programs it runs.
#pragma once

#include <string_view>

namespace sea::predictor {

// Whether it runs some of the system's small tools, such as `cp`, `gzip` and `grep`, and nothing else. False if the
// shell's commands cannot be told. What a tool runs in turn, as `awk` can, is not seen. Given a text as normalised()
// gives it.
bool runs_only_small_tools(std::string_view script);

}  // namespace sea::predictor
