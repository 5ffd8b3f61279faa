// Tells a log, which somebody may be following from another node, from the job's other files.
#pragma once

#include "table/records.h"

namespace sea::mover {

// Whether the local file on `fd` is text that the job is still writing, or has come back to add to.
bool is_growing_text(const view::Local& local, int fd, bool has_writer);

}  // namespace sea::mover
