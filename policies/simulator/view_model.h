// What a job's calls cost under Sea: which stay in a tier, and which still go to the base.
#pragma once

#include "policies/simulator/mover_model.h"
#include "policies/simulator/prefetch_model.h"

namespace sea::simulator {

class ViewModel {
 public:
  explicit ViewModel(RunModel& run);

  Task<> start();
  Task<> perform(const JobCall& step);
  Task<> finish() { return mover_.finish(); }

 private:
  [[nodiscard]] bool is_local(uint32_t entry) const;
  Task<> find(uint32_t entry);
  Task<> list(uint32_t directory);
  Task<uint8_t> choose_tier(uint32_t entry);
  Task<> create(const JobCall& step);
  Task<> open(const JobCall& step);
  Task<> grow(const JobCall& step);
  Task<> rename(const JobCall& step);
  Task<> change_locally(const JobCall& step);

  RunModel& run_;
  TierModel tiers_;
  MoverModel mover_;
  PrefetchModel prefetcher_;
};

}  // namespace sea::simulator
