// What a run has seen of its job, in the form in which the learner takes a trace.
#pragma once

#include "policies/learner/observations.h"
#include "run/summary/usage.h"

namespace sea::history {

// Opens a few large inputs on the base, and so may hang.
learner::Observations observations_of(const run::Usage& usage, const std::vector<std::string>& command,
                                      const std::vector<std::string>& bases);

}  // namespace sea::history
