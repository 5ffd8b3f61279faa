#pragma once

#include "policies/learner/observations.h"
#include "trace/analysis/analysis.h"

namespace sea::learner {

// Adds a traced job to what the learner has seen.
void observe(Observations& seen, const std::string& trace_name, const trace::Analysis& analysis);

}  // namespace sea::learner
