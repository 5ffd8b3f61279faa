// Keeps room in the tiers: first by evicting what the base has, then by sending it what it lacks, and last
// by moving a file that is still growing.
#pragma once

#include <functional>
#include "table/inode_map.h"
#include "uring_flusher/space/evictor.h"

namespace sea::mover {

class SpaceManager {
 public:
  // The ways to make room that other parts of the mover provide.
  struct Means {
    // Flushes closed files of a tier that take about this many bytes. Nothing if there are none.
    std::function<Task<std::optional<Failure>>(size_t tier, int64_t bytes)> flush_closed;
    // Flushes all that must precede a replacement.
    std::function<Task<Failure>()> flush_earlier;
    // Removes from the base what the job has given up by this time, after all that must precede it.
    std::function<Task<bool>(Nanoseconds until)> flush_in_order;
    // Evicts cache files that the job has yet to open. True if there were any.
    std::function<bool(size_t tier, int64_t bytes)> evict_unused;
  };

  SpaceManager(Context& context, Evictor& evictor, Migrator& migrator, Means means)
      : context_{context},
        evictor_{evictor},
        migrator_{migrator},
        means_{std::move(means)},
        one_open_file_{context.loop} {}

  // Cheap, for every turn of the mover.
  void tend();
  // Says so if a mapped file that could not move has filled its device, which the job learns only by a signal.
  void tend_mapped_files();
  // Finishes once a new file has somewhere to go; with `bytes`, once the first tier has that much.
  Task<Failure> make_room(int64_t bytes);
  // Sends away all that is closed.
  Task<> clear_tiers();
  // For the open file at `path` in /proc.
  Task<Failure> spill_open_file(std::string path, view::Request request);

 private:
  struct OpenFile {
    Fd fd;  // for one with no name
    Migrator::Subject subject;
    int tier = -1;
    int64_t size = 0;
  };

  [[nodiscard]] int64_t capacity(size_t tier) const;
  // True if it evicted anything.
  bool evict_clean(size_t tier, int64_t room);
  Task<> sweep_orphans();
  void start_spill(size_t tier, int64_t room);
  Task<> spill(size_t tier, int64_t room);
  Task<bool> spill_until(size_t tier, int64_t bytes);
  [[nodiscard]] std::optional<OpenFile> open_file_at(const std::string& path) const;
  // Other files of the process that has `path`, which take `wanted` bytes if there are enough, and less than `most`.
  Task<std::vector<OpenFile>> choose_companions(std::string path, const OpenFile& first, int64_t wanted, int64_t most);
  Task<Failure> move_together(const OpenFile& first, const std::vector<OpenFile>& others, std::optional<uint8_t> tier);

  Context& context_;
  Evictor& evictor_;
  Migrator& migrator_;
  Means means_;
  KeyedSemaphore one_open_file_;
  uint64_t open_file_spills_ = 0;
  std::array<bool, view::kMaxTiers> spilling_{};
  Nanoseconds next_tending_ = 0;
  uint32_t sweep_orphans_at_ = view::kOrphansWorthSweeping;
  std::map<uint32_t, Handle<Local>> stuck_mappings_;
  std::set<uint32_t> reported_;
};

}  // namespace sea::mover
