// Sets out a learned policy as TOML, with the reason for each line.
#pragma once

#include "policies/learner/suggestions.h"

namespace sea::learner {

enum class Delay : uint8_t { none, for_passing_files, for_rewritten_files };

struct Conclusions {
  std::vector<Draft> rules;
  std::vector<Evidence> evidence;  // as evidence_for() gives it
  Delay delay = Delay::none;
  std::optional<bool> automatic_prefetch;
  std::vector<Suggestion> suggestions;
};

std::string policy_text(const Conclusions& conclusions, const Observations& seen);
// The rules alone, for the history.
std::string history_text(const Conclusions& conclusions);

}  // namespace sea::learner
