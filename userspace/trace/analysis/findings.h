// What is wrong with a job, if anything. docs/tracing.md gives the thresholds.
#pragma once

#include "trace/analysis/analysis.h"

namespace sea::trace {

std::vector<Finding> find_problems(const Analysis& analysis);

// A path as text, relative to the job's working directory if it is inside that.
std::string short_path(const Analysis& analysis, std::string_view path);

}  // namespace sea::trace
