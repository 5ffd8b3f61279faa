// What `sea trace` and `sea run --trace` read from their options alike.
#pragma once

#include "trace/collect/collector.h"

namespace sea::cli {

inline constexpr const char* kBackendHelp = "The collector (default: eBPF where it is allowed)";

// Both throw Refusal, which names `option`.
trace::Backend backend_named(const std::string& name, const std::string& option);
void check_trace_path(const std::string& path, const std::string& option);

}  // namespace sea::cli
