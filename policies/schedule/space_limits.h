// How much of a tier is kept free, and how much of it prefetched files may take. All amounts are in bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace sea::schedule {

// Clean files are evicted from a tier that is this full, before the job has to ask.
constexpr bool is_nearly_full(int64_t room, int64_t capacity) { return room < capacity / 8; }
// Dirty files are spilled from a tier whose budget has shrunk this far: the job needs the memory back.
constexpr bool is_far_over_budget(int64_t room, int64_t capacity) {
  return room < -std::max<int64_t>(capacity / 8, 4 << 20);
}
// The room that eviction aims for: a quarter of the tier stays free for the job.
constexpr int64_t room_wanted(int64_t needed, int64_t capacity) { return needed + capacity / 4; }
// The same for a spill, which succeeds only with more room than is needed, however small the tier.
constexpr int64_t spill_target(int64_t needed, int64_t capacity) { return room_wanted(needed, capacity) + 1; }
// Whether a growing file stays in the last tier at the cost of others, and is not itself moved to the base.
constexpr bool is_worth_spilling_for(int64_t size, int64_t capacity) { return size < capacity / 4; }

// A file up to this size is fetched in the same step as it is opened.
inline constexpr int64_t kSmallFetch = 256 << 10;
// Larger files go one at a time, so that the first to be needed is the first to arrive.
inline constexpr int64_t kMediumFetch = 4 << 20;
inline constexpr size_t kMediumFetchesAtOnce = 16;
// A larger file is fetched on a guess only once the job has shown that it reads such files whole.
inline constexpr int64_t kLargestBlindGuess = 1 << 20;
// The job may want only a part of a larger file, so it does not wait for one.
inline constexpr int64_t kLargestAwaitedFetch = 64 << 20;

// The room that a fetch must find, so that the tier is not nearly full afterwards.
constexpr int64_t room_for_copy(int64_t size, int64_t capacity) { return size + capacity / 8; }

// Copies that the job has read stay, up to this much. The rest of their room is for files that pass through, so that a
// set which does not fit is still fetched ahead, and the part that fits is not fetched again.
constexpr int64_t most_kept(int64_t capacity) { return capacity / 32 * 27; }

// For what is fetched and not yet opened. `capacity` is of all tiers, and `asked` is the policy's budget or 0.
constexpr int64_t prefetch_budget(int64_t capacity, int64_t asked) {
  return asked > 0 ? std::min(asked, capacity / 4 * 3) : capacity / 2;
}
constexpr bool fits_prefetch_budget(int64_t size, int64_t unused, int64_t budget) {
  return unused == 0 || unused + size < budget;
}

}  // namespace sea::schedule
