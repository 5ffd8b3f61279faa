// Finds the policy that a user names. The one part of this folder that reads a file.
#pragma once

#include "policies/rules/policy.h"

namespace sea::policy {

// `name` is what followed --policy: a file or, if there is none of that name, a preset. Throws Refusal.
Policy load(const std::string& name);
// A file that a person wrote. Throws Refusal: "`role` PATH: cause; `cure`".
std::string read_source(const std::string& path, const char* role, const char* cure);

// ${BASENAME_2} and ${BASENAME_DIR} are the last names in ${2} and ${DIR}, where those hold a slash.
inline constexpr std::string_view kBasenamePrefix = "BASENAME_";

std::map<std::string, std::string> own_environment();
// What patterns can name in a job. An argument of the form --option=VALUE stands for its VALUE.
Variables variables_for(const std::vector<std::string>& command, std::map<std::string, std::string> environment);
// The same, with this process's environment.
Variables variables_for(const std::vector<std::string>& command);

}  // namespace sea::policy
