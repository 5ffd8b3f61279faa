// What is wrong with a job, if anything. docs/tracing.md gives the thresholds.
#pragma once

#include "trace/analysis/analysis.h"

namespace sea::trace {

std::vector<Finding> find_problems(const Analysis& analysis);

// What the audit of a run found, ready to show, with at most this many paths. Empty if there was no audit.
std::string describe_audit(const Analysis& analysis, size_t most_named);

// A path as text, relative to the job's working directory if it is inside that.
std::string short_path(const Analysis& analysis, std::string_view path);

}  // namespace sea::trace
