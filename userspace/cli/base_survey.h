// A trace does not show the files that its job left alone, but the prefetcher would fetch some of them too.
#pragma once

#include <span>

#include "policies/simulator/workload.h"
#include "support/rule_program.h"

namespace sea::cli {

// Adds what the bases now hold beside the job's inputs, and where a rule prefetches. It only reads, and for a few
// seconds at most. False if it could not see all of that.
bool survey_bases(simulator::Workload& workload, std::span<const RuleWord> rules);

}  // namespace sea::cli
