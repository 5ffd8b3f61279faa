// Which programs start in sea-trace-loader. `sea trace` asks of the job's first, and the job of the others.
#pragma once

#include "intercept/programs/loading.h"
#include "trace/collect/preload/channel.h"

namespace sea::trace::preload {

inline bool may_trap(const Channel& channel) {
  return channel.traps && view::allows_trap(channel.has_debugger, channel.hindering_filters);
}

// Whether the program, or the script's interpreter, has no glibc and can be loaded. Safe after vfork.
bool needs_loader(Channel& channel, const char* path, int interpreters_left = view::kMostInterpreters);

}  // namespace sea::trace::preload
