#include "policies/schedule/concurrency_limiter.h"

#include <algorithm>
#include <utility>

namespace sea::schedule {
namespace {

// Time unused under a cap can be made up for this long, so that a late timer costs nothing.
constexpr Nanoseconds kBurst = 20 * kMillisecond;
constexpr size_t kSamples = 48;

void spend(Nanoseconds& paid_at, int64_t amount, int64_t per_second, Nanoseconds now) {
  if (per_second > 0) paid_at = std::max(paid_at, now - kBurst) + amount * kSecond / per_second;
}

}  // namespace

Nanoseconds ConcurrencyLimiter::next_start() const {
  if (in_flight_ >= depth_) return kNever;
  return caps_.requests > 0 ? requests_paid_at_ : 0;
}

Nanoseconds ConcurrencyLimiter::next_transfer() const {
  return std::max(next_start(), caps_bytes() ? bytes_paid_at_ : 0);
}

void ConcurrencyLimiter::note_start(Nanoseconds now) {
  was_full_ |= ++in_flight_ >= depth_;
  spend(requests_paid_at_, 1, caps_.requests, now);
}

void ConcurrencyLimiter::note_bytes(int64_t bytes, Nanoseconds now) { spend(bytes_paid_at_, bytes, caps_.bytes, now); }

void ConcurrencyLimiter::note_latency(std::string_view kind, Nanoseconds latency) {
  auto& [recent, unloaded] = latencies_[kind];
  recent.push_back(latency);
  if (recent.size() < kSamples) return;
  std::sort(recent.begin(), recent.end());
  const Nanoseconds quick = recent[kSamples / 8];
  const Nanoseconds usual = recent[kSamples / 2];
  recent.clear();
  // At the least depth the slowness is not ours, and in time becomes what is normal.
  unloaded = unloaded == 0 ? quick : std::min(quick, unloaded + (depth_ == kLeastDepth ? unloaded / 4 : 0));
  const bool was_full = std::exchange(was_full_, false);
  if (usual > 5 * unloaded) depth_ = std::max(depth_ * 3 / 4, kLeastDepth);
  if (usual < 5 * unloaded / 2 && was_full) depth_ = std::min(depth_ * 5 / 4, kMostDepth);
}

}  // namespace sea::schedule
