// The process that writes the trace of a run. It is apart from the supervisor and the mover, since it waits for the
// trace's file and for the base, and the run must not depend on it.
#pragma once

#include "trace/collect/session.h"

namespace sea::trace {

// Speaks as messages.h describes.
[[noreturn]] void be_the_recorder(const SessionSettings& settings, int socket);

}  // namespace sea::trace
