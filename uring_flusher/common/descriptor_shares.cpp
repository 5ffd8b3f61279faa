#include "uring_flusher/common/descriptor_shares.h"

#include <sys/resource.h>

#include <algorithm>

#include "policies/schedule/concurrency_limiter.h"
#include "support/files.h"
#include "support/sys.h"

namespace sea::mover {

DescriptorShares DescriptorShares::of_this_process() {
  constexpr size_t kAmple = 1 << 20;
  constexpr size_t kKeptBack = 12;  // for the run's socket, and for what is open only for a moment
  constexpr size_t kMostDirectories = 256;
  // A flush holds its source, its target and a directory, a fetch holds two files, and a sync or a removal runs beside.
  constexpr size_t kPerStepOfDepth = 6;
  // A move holds both copies, and a description of each for its holders.
  constexpr size_t kPerMove = 4;

  rlimit files{};
  sys::call(SYS_prlimit64, 0, RLIMIT_NOFILE, nullptr, &files);
  size_t spare = std::min<rlim_t>(files.rlim_cur, kAmple);
  if (spare < kAmple) spare -= std::min(spare, list_directory("/proc/self/fd").size() + kKeptBack);

  DescriptorShares shares{};
  shares.flushes = std::max<size_t>(spare / 2 / kPerStepOfDepth, 1);
  shares.depth = std::min(shares.flushes, schedule::ConcurrencyLimiter::kMostDepth);
  shares.directories = std::clamp<size_t>(spare / 8, 1, kMostDirectories);
  spare -= std::min(spare, shares.depth * kPerStepOfDepth + shares.directories);
  shares.moves = std::max<size_t>(spare / kPerMove, 1);
  return shares;
}

}  // namespace sea::mover
