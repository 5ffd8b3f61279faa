#pragma once

#include "policies/rules/policy.h"

namespace sea::policy {

// Throws what compile() would throw whatever the variables hold.
void check_patterns(const Policy& policy);

}  // namespace sea::policy
