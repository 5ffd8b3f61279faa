// What a policy's rules say of one path, and why.
#pragma once

#include "policies/rules/policy.h"

namespace sea::policy {

// The places in the policy of all the program's rules that match. The first decides.
std::vector<uint32_t> matching_rules(std::span<const RuleWord> program, std::string_view path);

// `glob "work/**"`
std::string pattern_of(const Rule& rule);
// "scratch", "flush, prefetch"
std::string effects_of(const Rule& rule);
// What happens to a file that the job creates, to follow "it".
std::string_view meaning_of(Action action);

}  // namespace sea::policy
