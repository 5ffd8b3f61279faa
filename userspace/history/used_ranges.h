// Finds which parts of its large libraries a job has used, from what the page cache holds of them.
#pragma once

#include "run/summary/usage.h"

namespace sea::history {

// Opens files on the base, and so may hang.
mover::Startup with_used_ranges(mover::Startup startup);

}  // namespace sea::history
