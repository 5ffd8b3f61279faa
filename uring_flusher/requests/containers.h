// The mover's side of view/resolve/container.h.
#pragma once

#include "uring_flusher/common/lookups.h"

namespace sea::mover {

// Records the container that `process` is in, and ends its engine's pass-through if the view can be right there.
// Returns why not, or nothing.
std::string enter_container(view::Table& table, const view::Request& request);

}  // namespace sea::mover
