// Reads a run of version 1, whose table was also its stored format. This layout is frozen.
#pragma once

#include "run/recovery/stored_run.h"

namespace sea::run {

// Nothing if these bytes are not such a table, or its settings are damaged.
std::optional<StoredRun> read_version_1(std::string table);

}  // namespace sea::run
