#pragma once

#include "policies/simulator/workload.h"
#include "trace/format/events.h"

namespace sea::simulator {

// `replay` gives a trace's events, a Beginning first, to the sink.
Workload make_workload(FunctionRef<void(trace::Sink)> replay);

}  // namespace sea::simulator
