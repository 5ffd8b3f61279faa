#include "policies/learner/trial.h"

#include <algorithm>

#include "policies/match/compile.h"
#include "support/error.h"

namespace sea::learner {
namespace {

// With any values for its variables, as parse() demands.
bool is_valid(const std::string& glob) {
  try {
    policy::check_patterns({.rules = {{.pattern = glob}}});
    return true;
  } catch (const Refusal&) {
    return false;
  }
}

}  // namespace

Trial::Trial(const std::vector<std::string>& globs, const Observations& seen) {
  policy::Policy policy{.learned = true};
  for (const std::string& glob : globs) policy.rules.push_back({.pattern = is_valid(glob) ? glob : ""});
  for (const Job& job : seen.jobs) programs_.push_back(policy::compile(policy, job.variables));
}

bool Trial::matches_any(std::span<const Name* const> names) const {
  return std::ranges::any_of(names, [&](const Name* name) { return matches(*name); });
}

}  // namespace sea::learner
