// Brings files from the base into a tier, in the order in which they are asked for. view/read_cache.h has the job's
// side.
#pragma once

#include <deque>
#include <unordered_map>

#include "uring_flusher/prefetch/range_reader.h"
#include "uring_flusher/space/evictor.h"

namespace sea::mover {

class Fetcher {
 public:
  // `flushes` makes way while the job waits for a fetch.
  Fetcher(Context& context, Evictor& evictor, Copier& flushes);

  // `allowance`, for a guess, is the bytes that guesses may still take.
  void add(Handle<Entry> entry, int64_t* allowance = nullptr);
  // All of it if there are no `ranges`, which a rule has.
  void add(Handle<Entry> entry, std::span<const RuleWord> ranges) {
    ranges.empty() ? add(entry) : range_reader_.add(entry, ranges, budget());
  }
  [[nodiscard]] size_t waiting() const { return queue_.size(); }

  [[nodiscard]] bool stopped() const { return context_.table.state().phase != view::Phase::caching; }

  // Finishes when the entry's cache file has arrived, or at once if the job had better read the base.
  Task<Failure> await(Handle<Entry> entry);
  // The job has opened a cache file for the first time.
  void note_used(Handle<Local> cache_file);
  // Evicts cache files that the job has yet to open, the last to be needed first. True if there were any.
  bool give_back(size_t tier, int64_t bytes);

 private:
  struct FetchRequest {
    Handle<Entry> entry;
    int64_t* allowance;
  };
  struct Fetch {
    FetchRequest request;
    Handle<Local> cache_file;
    std::string path;
    Nanoseconds started = 0;
    Fd source;
    struct stat status {};
    bool small = false;
    std::string contents;  // of a small one
    Fd target;
    view::TierPath target_path;
  };

  Task<> work();
  Task<> fetch(FetchRequest request);
  bool begin(Fetch& fetch);
  [[nodiscard]] bool is_wanted(const Fetch& fetch) const;
  [[nodiscard]] int64_t budget() const;
  [[nodiscard]] bool has_room_for(int64_t size);
  Task<> wait_for_room(int64_t size, const Fetch* fetch);
  bool place(Fetch& fetch);
  Task<bool> transfer(Fetch& fetch);
  bool commit(Fetch& fetch);
  void forget_unused(uint32_t serial);
  Task<> watch_used();

  Context& context_;
  Evictor& evictor_;
  Copier& flushes_;
  Copier copier_;
  RangeReader range_reader_;
  KeyedSemaphore worth_waiting_for_;
  KeyedSemaphore space_;
  KeyedSemaphore medium_files_;
  KeyedSemaphore large_files_;
  std::deque<FetchRequest> queue_;
  size_t workers_ = 0;
  std::map<uint32_t, std::pair<Handle<Local>, int64_t>> unused_;  // by serial, and so in order; with their sizes
  int64_t unused_bytes_ = 0;
  Nanoseconds swept_at_ = 0;
  std::vector<Handle<Local>> short_lived_;  // used, and to be dropped once closed
  bool watching_ = false;
};

}  // namespace sea::mover
