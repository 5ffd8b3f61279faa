// The part of `sea doctor` about network mounts.
#pragma once

#include <string>
#include <vector>

namespace sea::cli {

// Says how long a request takes on each, and which of this shell's software is there. A mount that hangs holds it up
// for a few seconds. Unless `only_for` is empty, it leaves alone the mounts that hold none of those directories.
void examine_network_mounts(const std::vector<std::string>& only_for,
                            void (*say)(const char* topic, const std::string& finding));

}  // namespace sea::cli
