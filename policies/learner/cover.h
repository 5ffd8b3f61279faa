// Patterns for names that the job makes. They are wide, since the next run's names will differ, and a match too many
// only changes when a file travels.
#pragma once

#include "policies/learner/drafts.h"
#include "support/function_ref.h"

namespace sea::learner {

using NameTest = FunctionRef<bool(const Name&)>;

// A few patterns for as much as possible of what is `wanted`, that match nothing that is to be `spared`.
std::vector<Draft> cover(const Observations& seen, NameTest wanted, NameTest spared);

}  // namespace sea::learner
