// The policy that a run teaches, with no trace. docs/history.md describes how it is stored.
#pragma once

#include "policies/rules/policy.h"
#include "run/summary/usage.h"

namespace sea::history {

// Empty if the job used no file in a base. `earlier` is the stored policy that the run began with, if any.
std::string policy_from(const run::Usage& usage, const std::vector<std::string>& command,
                        const std::vector<std::string>& bases, const std::string& earlier);

// Without the settings that version 1 stored, since only rules are used.
std::string policy_from_version_1(const std::string& text);

// Throws Refusal if it is not a policy that can only change speed.
policy::Policy parse_learned_policy(const std::string& text, const std::string& path);

}  // namespace sea::history
