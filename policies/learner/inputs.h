// Patterns for inputs. They are narrow, since a trace does not show the files that its job left alone.
#pragma once

#include "policies/learner/drafts.h"
#include "policies/learner/shapes.h"

namespace sea::learner {

// In order of first use.
std::vector<Draft> draft_prefetches(const Observations& seen);
// For inputs of which the job reads only a part. Heaviest first, and each with its own ranges.
std::vector<Draft> draft_partial_prefetches(const Observations& seen);

// For the numbers that a family's members have, and as few others as a glob allows.
Pattern narrow_pattern(const Family& family, const Observations& seen);

}  // namespace sea::learner
