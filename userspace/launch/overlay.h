#pragma once

#include <string>

#include "support/sys.h"

namespace sea {

// Whether what is written to the overlay at this path is kept in memory, as on a node that has no disk.
// `status` is the overlay's.
bool is_overlay_on_memory(const std::string& path, const struct statfs& status);

}  // namespace sea
