#pragma once

#include "policies/rules/policy.h"

namespace sea::policy {

// ${BASENAME_2} and ${BASENAME_DIR} are the last names in ${2} and ${DIR}, where those hold a slash.
inline constexpr std::string_view kBasenamePrefix = "BASENAME_";

// What patterns can name in a job. An argument of the form --option=VALUE stands for its VALUE.
Variables variables_for(const std::vector<std::string>& command, std::map<std::string, std::string> environment);

}  // namespace sea::policy
