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

// The policy for the history, from the one run in `seen`. It has only rules, which add to the defaults, and quotes
// neither the command nor a variable's value. `earlier` is what the run before taught, with its rules on trial: where
// that did not foresee this run, the new rules are on trial in turn.
std::string learn_from_run(Observations seen, const policy::Policy& earlier);

// The text of such a policy, with the rules that are on trial in force.
std::string with_rules_on_trial(std::string_view text);

}  // namespace sea::learner
