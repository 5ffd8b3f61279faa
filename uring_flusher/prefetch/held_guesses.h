// Guesses at large files, which wait until the job has read all of one with the same suffix.
#pragma once

#include <unordered_set>

#include "uring_flusher/prefetch/fetch_queue.h"

namespace sea::mover {

class HeldGuesses {
 public:
  explicit HeldGuesses(view::Table& table) : table_{table} {}

  // True if the guess must wait. It does so here, and not in one of the workers that other fetches need.
  bool hold(const FetchRequest& guess, int64_t size);
  // The guesses that may go ahead now that the job has read all of this file, in order of their paths.
  std::vector<FetchRequest> release_after(Handle<Entry> entry);

 private:
  [[nodiscard]] uint32_t suffix_of(Handle<Entry> entry) const;  // as a hash

  view::Table& table_;
  std::unordered_set<uint32_t> read_whole_;                      // suffixes
  std::unordered_map<uint32_t, std::deque<FetchRequest>> held_;  // by suffix
};

}  // namespace sea::mover
