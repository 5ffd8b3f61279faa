// Paces the fetches of the rules that come from the history.
//
// Nobody chose those rules, so their copies are checked again once they are old, and this run may be for other data.
// The fetches therefore keep only about a second ahead of the job, and wait while it reads files that they do not
// foresee, or reads only a little of those that they do.
#pragma once

#include <deque>
#include <map>
#include <unordered_set>

#include "uring_flusher/prefetch/fetch_queue.h"
#include "uring_flusher/prefetch/input_order.h"

namespace sea::mover {

class RememberedFetches {
 public:
  // These files go first, in this order. Others go in the order in which they are added.
  void follow(const InputOrder& order);
  // Files are found by name, so until this is called, those that the job will not need soon are held back.
  void note_all_found() { is_order_incomplete_ = false; }
  // `path` is relative to the base.
  void add(FetchRequest request, std::string_view path = {});
  // The requests that may go now, in order. It may first take back some from the fetcher's queue.
  std::vector<FetchRequest> release(FetchQueue& queue, Nanoseconds now);
  [[nodiscard]] size_t waiting() const { return held_.size(); }

  // For each input that the job opens.
  void note_input(Handle<Entry> entry, bool matches_a_rule, Nanoseconds now);
  // The size of that input if a rule fetches it whole, and all that the job has read or mapped so far.
  void note_reading(int64_t size, uint64_t bytes_read);
  // This fetch has come to nothing, or is so large that another check does not matter.
  void exempt(Handle<Entry> entry) { unopened_.erase(entry.serial); }
  // Whether a rule has had this file fetched. True only once, since it does not fetch the file again.
  bool take_credit(Handle<Entry> entry) { return fetched_.erase(entry.serial) > 0; }

 private:
  void forget_old_hits(Nanoseconds now);
  [[nodiscard]] bool is_pace_unknown(Nanoseconds now) const;
  bool has_room(Nanoseconds now);
  [[nodiscard]] bool has_next() const;
  void take_back(FetchQueue& queue);

  size_t hits_ = 0;
  size_t misses_ = 0;
  size_t misses_in_a_row_ = 0;
  size_t overtaken_ = 0;  // times that the job came to a file before its fetch, or leapt far ahead
  size_t added_ = 0;
  size_t released_ = 0;
  size_t last_place_ = 0;
  uint64_t large_bytes_opened_ = 0;
  bool is_skimming_ = false;
  bool is_order_incomplete_ = false;
  bool has_queued_many_ = false;
  Nanoseconds first_hit_ = 0;
  std::deque<Nanoseconds> recent_hits_;
  std::unordered_map<uint64_t, size_t> turns_;  // by fingerprint
  std::multimap<size_t, FetchRequest> held_;    // by turn
  std::unordered_set<uint32_t> unopened_;
  std::unordered_map<uint32_t, size_t> fetched_;  // with their places in the order
};

}  // namespace sea::mover
