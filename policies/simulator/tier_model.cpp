#include "policies/simulator/tier_model.h"

namespace sea::simulator {

TierModel::TierModel(RunModel& run) : run_{run}, tiers_(run.settings.tiers.size()) {
  run.outcome.peaks.resize(tiers_.size());
}

uint8_t TierModel::with_room(int64_t bytes, uint8_t first) const {
  for (uint8_t tier = first; tier < count(); ++tier) {
    if (room_in(tier) > bytes) return tier;
  }
  return kNoTier;
}

int64_t TierModel::footprint(int64_t size) { return (size + kBlock - 1) / kBlock * kBlock; }

void TierModel::put(uint32_t entry, uint8_t tier, int64_t size) {
  FileState& file = run_.files[entry];
  if (file.tier != kNoTier) tiers_[file.tier].used -= file.charged;
  file.tier = tier;
  file.charged = footprint(size);
  tiers_[tier].used += file.charged;
  run_.outcome.peaks[tier] = std::max(run_.outcome.peaks[tier], tiers_[tier].used);
  if (schedule::is_nearly_full(room_in(tier), capacity(tier)))
    evict_clean(tier, schedule::room_wanted(0, capacity(tier)));
}

void TierModel::drop(uint32_t entry) {
  FileState& file = run_.files[entry];
  file.is_cache_file = false;
  if (file.tier == kNoTier) return;
  forget_unused(entry);
  tiers_[std::exchange(file.tier, kNoTier)].used -= std::exchange(file.charged, 0);
  more_room.wake_all(run_.clock);
}

void TierModel::note_clean(uint32_t entry) {
  const FileState& file = run_.files[entry];
  if (file.charged > 0) tiers_[file.tier].clean.push_back(entry);
  more_room.wake_all(run_.clock);
}

void TierModel::note_fetched(uint32_t entry) {
  FileState& file = run_.files[entry];
  file.is_unused = true;
  unused_bytes_ += file.charged;
  tiers_[file.tier].unused.push_back(entry);
}

void TierModel::forget_unused(uint32_t entry) {
  FileState& file = run_.files[entry];
  if (!std::exchange(file.is_unused, false)) return;
  unused_bytes_ -= file.charged;
  fewer_unused.wake_all(run_.clock);
}

void TierModel::note_used(uint32_t entry) {
  forget_unused(entry);
  note_clean(entry);
}

void TierModel::evict_clean(uint8_t tier, int64_t room) {
  for (std::deque<uint32_t>& clean = tiers_[tier].clean; room_in(tier) < room && !clean.empty(); clean.pop_front()) {
    const FileState& file = run_.files[clean.front()];
    if (file.tier == tier && !file.is_dirty && !file.has_writer && !file.is_unused) drop(clean.front());
  }
}

void TierModel::evict(uint8_t tier, int64_t room) {
  evict_clean(tier, room);
  for (std::vector<uint32_t>& unused = tiers_[tier].unused; room_in(tier) < room && !unused.empty();
       unused.pop_back()) {
    if (run_.files[unused.back()].is_unused) drop(unused.back());
  }
}

}  // namespace sea::simulator
