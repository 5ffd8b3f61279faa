// What a job's calls cost under Sea: which stay in a tier, and which still go to the base.
#pragma once

#include "policies/simulator/mover_model.h"
#include "policies/simulator/prefetch_model.h"

namespace sea::simulator {

class ViewModel {
 public:
  explicit ViewModel(RunModel& run);

  Task<> start();
  Task<> perform(const Step& step);
  Task<> finish() { return mover_.finish(); }

 private:
  [[nodiscard]] bool is_local(uint32_t entry) const;
  Task<> find(uint32_t entry);
  Task<> list(uint32_t directory);
  Task<uint8_t> choose_tier(uint32_t entry);
  Task<> create(const Step& step);
  Task<> open(const Step& step);
  Task<> grow(const Step& step);
  Task<> rename(const Step& step);
  Task<> change_locally(const Step& step);

  RunModel& run_;
  TierModel tiers_;
  MoverModel mover_;
  PrefetchModel prefetcher_;
};

}  // namespace sea::simulator
