// `sea run --trace`, as the run sees it.
#pragma once

#include <memory>

#include "launch/job_observer.h"
#include "trace/collect/session.h"

namespace sea::trace {

// Starts the recorder, which gets its collector ready while the run is made. Call it before this process adopts
// orphans, or the recorder would be taken for a part of the job. At the end, the run waits for the trace for at most
// `patience`. Throws Refusal.
std::unique_ptr<JobObserver> trace_run(const SessionSettings& settings, Nanoseconds patience);

}  // namespace sea::trace
