// The room that fetched files may take in the tiers before the job has opened them.
#pragma once

#include <map>

#include "uring_flusher/space/evictor.h"

namespace sea::mover {

class FetchRoom {
 public:
  FetchRoom(Context& context, Evictor& evictor) : context_{context}, evictor_{evictor} {}

  // Of all tiers.
  [[nodiscard]] int64_t capacity() const;
  // The part of that for files which the job has yet to open.
  [[nodiscard]] int64_t budget() const;
  [[nodiscard]] int64_t unused_bytes() const { return unused_bytes_; }

  // Whether a file that the job has not asked for fits in the budget now.
  [[nodiscard]] bool fits(int64_t size);
  // Returns once it does, or `is_wanted` says no.
  Task<> wait_for(int64_t size, FunctionRef<bool()> is_wanted);
  // The first tier with room for a copy. It takes only what the job can spare, and never the room of a kept copy.
  std::optional<uint8_t> choose_tier(int64_t size);

  void add_unused(Handle<Local> cache_file, int64_t size);
  // The job has opened it, or it is gone.
  void forget_unused(Handle<Local> cache_file);
  // Evicts cache files that the job has yet to open, the last to be needed first. True if there were any.
  bool give_back(size_t tier, int64_t bytes);

 private:
  void forget_used();

  Context& context_;
  Evictor& evictor_;
  KeyedSemaphore waiting_{context_.loop};
  std::map<uint32_t, std::pair<Handle<Local>, int64_t>> unused_;  // by serial, and so in order; with their sizes
  int64_t unused_bytes_ = 0;
  Nanoseconds swept_at_ = 0;
};

}  // namespace sea::mover
