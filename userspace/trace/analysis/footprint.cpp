#include "trace/analysis/footprint.h"

#include <algorithm>

namespace sea::trace {

void FootprintTracker::note(uint32_t file, Nanoseconds time, uint64_t bytes, uint64_t mapped) {
  constexpr uint64_t kLargestFile = uint64_t{1} << 50;
  samples_.push_back({time, std::min(bytes, kLargestFile), std::min(mapped, kLargestFile), file});
  files_ = std::max(files_, file + 1);
}

// Keeps the highest and the last point of each stretch of time.
void FootprintTracker::finish(Analysis& analysis) {
  constexpr Nanoseconds kMostStretches = 999;
  std::ranges::stable_sort(samples_, {}, &Sample::time);
  const Nanoseconds stretch = (samples_.empty() ? 0 : samples_.back().time) / kMostStretches + 1;
  analysis.footprint.push_back({0, 0});
  const Sample nothing;
  std::vector<const Sample*> latest(files_, &nothing);
  Footprint last{0, 0};
  uint64_t mapped = 0;
  for (auto sample = samples_.begin(); sample != samples_.end();) {
    const Nanoseconds current = sample->time / stretch;
    Footprint highest{0, 0};
    for (; sample != samples_.end() && sample->time / stretch == current; ++sample) {
      const Sample& earlier = *std::exchange(latest[sample->file], &*sample);
      last = {sample->time, last.bytes + sample->bytes - earlier.bytes};
      mapped += sample->mapped - earlier.mapped;
      if (last.bytes > highest.bytes) highest = last;
      if (last.bytes > analysis.peak_footprint)
        analysis.peak_footprint = last.bytes, analysis.peak_footprint_mapped = mapped;
    }
    if (highest.bytes > last.bytes) analysis.footprint.push_back(highest);
    analysis.footprint.push_back(last);
  }
  samples_ = {};
}

}  // namespace sea::trace
