// Brings files from the base into a tier. view/read_cache.h has the job's side.
#pragma once

#include <functional>
#include <map>

#include "uring_flusher/cache/source_file.h"
#include "uring_flusher/io/copier.h"
#include "uring_flusher/prefetch/fetch_queue.h"
#include "uring_flusher/prefetch/fetch_room.h"
#include "uring_flusher/prefetch/held_guesses.h"
#include "uring_flusher/prefetch/range_reader.h"
#include "uring_flusher/prefetch/remembered_fetches.h"

namespace sea::mover {

class Fetcher {
 public:
  // `flushes` makes way while the job waits for a fetch. `cache` may be null.
  Fetcher(Context& context, Evictor& evictor, Copier& flushes, NodeCache* cache);

  // Queues a fetch. They begin in order, as room allows.
  void add(const FetchRequest& request);
  // For a rule. All of the file if there are no `ranges`.
  void add(Handle<Entry> entry, std::span<const RuleWord> ranges);
  // For the rules that come from the history: see RememberedFetches.
  void follow(const InputOrder& order) { remembered_.follow(order); }
  void note_all_found();
  [[nodiscard]] size_t waiting() const { return queue_.size() + remembered_.waiting(); }
  [[nodiscard]] bool stopped() const { return context_.table.state().phase != view::Phase::caching; }

  // Finishes when the entry's cache file has arrived, or as soon as it is clear that none will come quickly.
  Task<> fetch(FetchRequest request);
  // Only into the node's cache, which takes a file even when the job has ended.
  Task<> store(Handle<Entry> entry);
  [[nodiscard]] bool has_cache() const { return cache_ != nullptr; }

  // The job is opening a file of the base's that it has not read before.
  void note_input(Handle<Entry> entry);
  // The job has read all of a large file, and so may want others with its suffix whole too.
  void note_read_whole(Handle<Entry> entry);
  // For a file that the job is opening for the first time: whether a learned rule asked for it, and not a guess.
  bool was_foreseen(Handle<Entry> entry);
  [[nodiscard]] FetchRoom& room() { return room_; }
  [[nodiscard]] const FetchRoom& room() const { return room_; }

  // Told of each file that has been fetched before the job asked.
  std::function<void(Handle<Entry>)> on_prefetched;
  // Told the place of the lazy rule that matches a file which the job is opening.
  std::function<void(uint32_t)> on_rule_matched;

 private:
  struct Fetch {
    FetchRequest request;
    Handle<Local> cache_file;
    Nanoseconds started;
    SourceFile source;
    view::Ask way_to_look;
    std::string contents;  // of a small one
    bool is_read = false;
    bool is_in_cache = false;
    Fd target;
    view::TierPath target_path;

    [[nodiscard]] int64_t size() const { return source.status().st_size; }
  };

  void add_workers();
  Task<> work();
  [[nodiscard]] bool is_due(const FetchRequest& request) const;
  void add_released();
  void exempt(const FetchRequest& request);
  void give_up_if_queued(Handle<Entry> entry);
  std::optional<Fetch> begin(const FetchRequest& request);
  [[nodiscard]] bool may_follow_peers(const Fetch& fetch) const;
  Task<bool> reach(Fetch& fetch);
  Task<bool> transfer(Fetch& fetch);
  Task<Fd> copy_from_peers(SourceFile& source);
  Task<bool> copy_whole(SourceFile& source, const Fd& from_peers, int target, FunctionRef<bool()> wanted);
  Task<bool> fill_cache(SourceFile& source, FunctionRef<bool()> wanted);
  bool commit(Fetch& fetch);
  Task<> await(Handle<Entry> entry);
  Task<> hurry(Handle<Entry> entry, off_t size);
  [[nodiscard]] bool is_wanted(const Fetch& fetch) const;
  bool place(Fetch& fetch);

  Context& context_;
  Copier& flushes_;
  NodeCache* cache_;
  Copier copier_;
  RangeReader range_reader_;
  KeyedSemaphore worth_waiting_for_;
  KeyedSemaphore medium_files_;
  KeyedSemaphore large_files_;
  FetchRoom room_;
  FetchQueue queue_;
  HeldGuesses held_{context_.table};
  RememberedFetches remembered_;
  std::unordered_set<uint32_t> read_in_part_;    // the entries for which a rule has ranges
  std::unordered_set<uint32_t> queued_guesses_;  // the cache files of large ones that have yet to be given room
  std::map<uint32_t, off_t> unhurried_;  // by entry: the sizes of large copies under way, for which the job may wait
  bool files_are_small_ = false;         // judging by the last one
  size_t workers_ = 0;
};

}  // namespace sea::mover
