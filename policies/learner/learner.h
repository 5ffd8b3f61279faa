// Writes a policy from what traces show. Nothing here has a side effect.
#pragma once

#include "policies/learner/observations.h"

namespace sea::learner {

inline constexpr size_t kMostRules = 10;

struct LearnedPolicy {
  std::string text;                   // TOML that policy::parse() accepts
  std::vector<std::string> warnings;  // ready to show
};

// `seen` holds at least one trace.
LearnedPolicy learn(Observations seen);

}  // namespace sea::learner
