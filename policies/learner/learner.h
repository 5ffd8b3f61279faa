// Writes a policy from what traces show. Nothing here has a side effect.
#pragma once

#include "policies/learner/observations.h"

namespace sea::learner {

inline constexpr size_t kMostRules = 10;

struct Lesson {
  std::string policy;                 // TOML that policy::parse() accepts
  std::vector<std::string> warnings;  // ready to show
};

// `seen` holds at least one trace.
Lesson learn(Observations seen);

}  // namespace sea::learner
