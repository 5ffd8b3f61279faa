// Keeps room in the tiers: first by evicting what the base has, then by sending it what it lacks, and last
// by moving a file that is still growing.
#pragma once

#include "uring_flusher/prefetch/fetcher.h"

namespace sea::mover {

class SpaceManager {
 public:
  SpaceManager(Context& context, Crew& crew, Barrier& barrier, Fetcher& fetcher)
      : context_{context}, crew_{crew}, barrier_{barrier}, fetcher_{fetcher} {}

  // Cheap, for every turn of the mover.
  void tend();
  // Says so if a mapped file that could not move has filled its device, which the job learns only by a signal.
  void tend_mapped_files();
  // Finishes once a new file has somewhere to go; with `bytes`, once the first tier has that much.
  Task<IoError> make_room(int64_t bytes);
  // Sends away all that is closed.
  Task<> clear_tiers();
  // For the open file at `path` in /proc. `refused`: the job's write has already failed.
  Task<IoError> spill_open_file(std::string path, int64_t bytes, bool refused);

 private:
  [[nodiscard]] int64_t capacity(size_t tier) const;
  // True if it evicted anything.
  bool evict_clean(size_t tier, int64_t room);
  void start_spill(size_t tier, int64_t room);
  Task<> spill(size_t tier, int64_t room);
  Task<bool> spill_until(size_t tier, int64_t bytes);

  Context& context_;
  Crew& crew_;
  Barrier& barrier_;
  Fetcher& fetcher_;
  std::array<bool, view::kMaxTiers> spilling_{};
  Nanoseconds next_tending_ = 0;
  std::map<uint32_t, Handle<Local>> stuck_mappings_;
  std::set<uint32_t> reported_;
};

}  // namespace sea::mover
