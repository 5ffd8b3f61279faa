// The part of `sea doctor` about network mounts.
#pragma once

#include <string>

namespace sea::cli {

// Says how long a request takes on each, and which of this shell's software is there. A mount that hangs holds it up
// for a few seconds.
void examine_network_mounts(void (*say)(const char* topic, const std::string& finding));

}  // namespace sea::cli
