// Finds the policy that a user names. The one part of this folder that reads a file.
#pragma once

#include "policies/policy.h"

namespace sea::policy {

// `name` is what followed --policy. Throws Refusal.
Policy load(const std::string& name);
// This process's environment, with a job's command.
Variables variables_for(const std::vector<std::string>& command);

}  // namespace sea::policy
