// One run of Sea from start to end, with every choice taken from a seed.
#pragma once

#include <cstdint>
#include <string>

namespace sea::simulation {

struct Verdict {
  std::string failure;    // empty if every promise was kept
  std::string known_gap;  // a promise that was broken in a way that Sea is known not to prevent
  uint64_t digest;        // of all that happened
};

// If `verbose`, it tells its story on standard error.
Verdict run_schedule(uint64_t seed, bool verbose);

}  // namespace sea::simulation
