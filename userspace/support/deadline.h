#pragma once

#include <optional>
#include <string>

#include "support/function_ref.h"
#include "support/sys.h"

namespace sea {

// Does work that a hung mount could hold for ever in a child process, and returns what it returns.
// Nothing if it takes longer than `limit`, or fails.
// Other threads should be at rest, since a lock that one of them holds stays locked in the child.
std::optional<std::string> run_within(Nanoseconds limit, FunctionRef<std::string()> work);

}  // namespace sea
