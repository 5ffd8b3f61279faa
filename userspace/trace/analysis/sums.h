#pragma once

#include <algorithm>

#include "support/sys.h"

namespace sea::trace {

// Saturates, so that a few sums can still be added together whatever a damaged trace says.
inline void add_time(Nanoseconds& sum, Nanoseconds more) {
  constexpr Nanoseconds kLongest = Nanoseconds{1} << 60;
  sum = std::min(sum + std::min(more, kLongest), kLongest);
}

}  // namespace sea::trace
