// Changes a policy's settings in its text, and leaves its rules, comments and layout as they are.
#pragma once

#include "policies/rules/policy.h"

namespace sea::policy {

// Each gives the policy with its new text, and throws Refusal if that would not be a valid one.
Policy with_delay(const Policy& policy, Nanoseconds delay);  // to the millisecond
Policy with_prefetch_budget(const Policy& policy, int64_t bytes);
Policy with_automatic_prefetch(const Policy& policy, bool automatic);

// A value as a policy file has it: "250ms", "5s", "96M".
std::string written_duration(Nanoseconds duration);
std::string written_size(int64_t bytes);

}  // namespace sea::policy
