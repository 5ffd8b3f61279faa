// Decides from the automata whether any path at all reaches a rule.
#pragma once

#include <span>
#include <vector>

#include "support/rule_program.h"

namespace sea::policy {

struct Reach {
  enum Verdict : uint8_t {
    reachable,
    shadowed,    // earlier rules match every path that it does
    impossible,  // it matches no path, since none has "//", "." or a slash at either end
    undecided,   // within the bound on work
  };
  Verdict verdict = undecided;
  std::vector<size_t> shadowed_by;
};

// `programs` holds one rule each, in order. Returns a verdict on each.
std::vector<Reach> reach_of(std::span<const std::vector<RuleWord>> programs);

}  // namespace sea::policy
