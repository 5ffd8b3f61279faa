// The policy that a run teaches, with no trace.
#pragma once

#include "policies/rules/policy.h"
#include "run/summary/usage.h"

namespace sea::history {

// Empty if the job used no file in a base. It has no comments, since they would quote the command and its variables.
std::string policy_from(const run::Usage& usage, const std::vector<std::string>& command,
                        const std::vector<std::string>& bases);

// Throws Refusal if it is not a policy that can only change speed.
policy::Policy parse_learned_policy(const std::string& text, const std::string& path);

}  // namespace sea::history
