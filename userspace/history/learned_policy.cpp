#include "history/learned_policy.h"

#include <sstream>

#include "history/run_observations.h"
#include "policies/learner/learner.h"
#include "support/error.h"
#include "support/text.h"

namespace sea::history {

std::string policy_from(const run::Usage& usage, const std::vector<std::string>& command,
                        const std::vector<std::string>& bases, const std::string& earlier) {
  learner::Observations seen = observations_of(usage, command, bases);
  if (seen.names.empty()) return {};
  policy::Policy foreseen;
  try {
    foreseen = policy::parse(learner::with_rules_on_trial(earlier), "");
  } catch (const Refusal&) {
    // The run has warned of the damage, and starts afresh.
  }
  return learner::learn_from_run(std::move(seen), foreseen);
}

std::string policy_from_version_1(const std::string& text) {
  std::istringstream lines{text};
  std::string rules;
  bool is_setting = false;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('[')) is_setting = line != "[[rule]]";
    if (line == "[[rule]]") rules += "# Learned by an earlier version of Sea, which kept no reasons.\n";
    if (!is_setting) rules += line + '\n';
  }
  return rules;
}

policy::Policy parse_learned_policy(const std::string& text, const std::string& path) {
  policy::Policy learned = policy::parse(text, path);
  if (!learned.learned || !std::ranges::all_of(learned.rules, &policy::Rule::only_changes_speed))
    throw Refusal{printable(path) + " is not a policy that Sea learned"};
  return learned;
}

}  // namespace sea::history
