// Writes globs.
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

}  // namespace sea::learner
