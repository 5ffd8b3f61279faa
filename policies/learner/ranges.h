// The parts of large inputs that a job reads.
#pragma once

#include "policies/learner/drafts.h"

namespace sea::learner {

// For a large input of which `read` bytes were read, in so many pieces. A piece costs a round trip, so fetching all of
// the file pays sooner if there are many.
constexpr bool is_worth_fetching_whole(uint64_t size, uint64_t read, size_t pieces) {
  constexpr size_t kFewPieces = 4;
  return read >= (pieces > kFewPieces ? size / 3 : size / 4 * 3);
}

// What was read of most of these files, in whole pages and few ranges. Empty if fetching that would be mostly waste.
std::vector<Range> common_ranges(std::span<const Name* const> files);

// As a policy has them: ["0-64K", "10M-12M"]
std::string ranges_text(const std::vector<Range>& ranges);

}  // namespace sea::learner
