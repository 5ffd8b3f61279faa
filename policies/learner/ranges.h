// The parts of large inputs that a job reads.
#pragma once

#include "policies/learner/drafts.h"

namespace sea::learner {

// What was read of most of these files, in whole pages and few ranges. Empty if fetching that would be mostly waste.
std::vector<Range> common_ranges(std::span<const Name* const> files);

// As a policy has them: ["0-64K", "10M-12M"]
std::string ranges_text(const std::vector<Range>& ranges);

}  // namespace sea::learner
