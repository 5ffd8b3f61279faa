// Writes globs, and tries them on the traces with the code that `sea run` uses.
#pragma once

#include <span>

#include "policies/learner/observations.h"

namespace sea::learner {

// Short enough to read, and far from the limit on a pattern's states.
inline constexpr size_t kLongestGlob = 600;

// A glob for these bytes. One that a policy file cannot hold becomes "?".
std::string escaped(std::string_view bytes);

// "a", or "{a,b}"
std::string either(const std::vector<std::string>& globs);

struct Pattern {
  std::string directory;  // empty, or ending with a slash
  std::string rest;

  [[nodiscard]] std::string glob() const { return directory + rest; }
};

// One glob for all of them, which names each directory once.
std::string joined(std::span<const Pattern> patterns);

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
