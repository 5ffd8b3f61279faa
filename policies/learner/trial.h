// Tries globs on the traces, with the code that `sea run` uses.
#pragma once

#include "policies/learner/globs.h"

namespace sea::learner {

// Rules, compiled with each job's variables. One that does not compile for a job matches none of its names.
class Trial {
 public:
  Trial(const std::vector<std::string>& globs, const Observations& seen);
  Trial(const Pattern& pattern, const Observations& seen) : Trial{std::vector{pattern.glob()}, seen} {}

  // The place of the first glob that matches, or Decision::kNoRule.
  [[nodiscard]] uint32_t first_match(const Name& name) const {
    return decision_for(programs_[name.job], name.path).rule;
  }
  [[nodiscard]] bool matches(const Name& name) const { return first_match(name) != Decision::kNoRule; }
  [[nodiscard]] bool matches_any(std::span<const Name* const> names) const;

 private:
  std::vector<std::vector<RuleWord>> programs_;
};

}  // namespace sea::learner
