// Paces the fetches of the rules that come from the history.
//
// Nobody chose those rules, so their copies are checked again once they are old, and this run may be for other data.
// The fetches therefore keep only about a second ahead of the job, and wait while it reads files that they do not
// foresee.
#pragma once

#include <deque>
#include <unordered_set>

#include "uring_flusher/prefetch/fetch_queue.h"

namespace sea::mover {

class RememberedFetches {
 public:
  void add(const FetchRequest& request) { held_.push_back(request); }
  // The requests that may go now, in order. `queued` is how many the fetcher has yet to begin.
  std::vector<FetchRequest> release(size_t queued, Nanoseconds now);
  [[nodiscard]] size_t waiting() const { return held_.size(); }

  // For each input that the job opens.
  void note_input(Handle<Entry> entry, bool matches_a_rule, Nanoseconds now);
  // This fetch has come to nothing, or is so large that another check does not matter.
  void exempt(Handle<Entry> entry) { unopened_.erase(entry.serial); }
  // Whether a rule has had this file fetched. True only once, since it does not fetch the file again.
  bool take_credit(Handle<Entry> entry) { return fetched_.erase(entry.serial) > 0; }

 private:
  void forget_old_hits(Nanoseconds now);
  bool has_room(Nanoseconds now);

  size_t hits_ = 0;
  size_t misses_ = 0;
  size_t misses_in_a_row_ = 0;
  size_t overtaken_ = 0;  // times that the job came to a file before its fetch
  Nanoseconds first_hit_ = 0;
  std::deque<Nanoseconds> recent_hits_;
  std::deque<FetchRequest> held_;
  std::unordered_set<uint32_t> unopened_;
  std::unordered_set<uint32_t> fetched_;
};

}  // namespace sea::mover
