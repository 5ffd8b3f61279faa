// How the mover divides the descriptors that it may have. If all its parts took what they liked, each could hold half
// of what it needs and wait for the rest.
#pragma once

#include <cstddef>

namespace sea::mover {

struct DescriptorShares {
  size_t depth;        // files under way in one batch; the limiter decides how many have a request in flight
  size_t flushes;      // under way in all batches together
  size_t directories;  // kept open for later
  size_t moves;        // files that have moved, and whose holders have yet to follow

  // From the limit on open files, less those that are open already.
  static DescriptorShares of_this_process();
};

}  // namespace sea::mover
