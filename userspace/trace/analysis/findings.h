// What is wrong with a job, if anything. docs/tracing.md gives the thresholds.
#pragma once

#include "trace/analysis/shared_use.h"

namespace sea::trace {

std::vector<Finding> find_problems(const Analysis& analysis, const SharedUse& shared);

// What the audit of a run found, ready to show, with at most this many paths. Empty if there was no audit.
std::string describe_audit(const Analysis& analysis, size_t most_named);

}  // namespace sea::trace
