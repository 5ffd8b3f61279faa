// Decides which of the files that the job has read stay in a tier.
#pragma once

#include <set>
#include <unordered_map>

#include "uring_flusher/prefetch/fetcher.h"
#include "uring_flusher/prefetch/stream_follower.h"

namespace sea::mover {

class CopyKeeper {
 public:
  CopyKeeper(Context& context, Fetcher& fetcher, Evictor& evictor)
      : context_{context}, fetcher_{fetcher}, evictor_{evictor} {}

  // The job is about to read a file that has no copy. Finishes when there is one, or it had better read the base.
  Task<> fetch_for_job(Handle<Entry> entry, bool is_library);
  // The job has opened a copy for the first time.
  void note_used(Handle<Local> copy);
  // A copy of this file has been in the way of a lock.
  void note_locked(Handle<Entry> entry);
  // False if files like this one get locked, so that a copy would only have to be dropped again.
  [[nodiscard]] bool is_worth_copying(Handle<Entry> entry) const;
  // Whether a small file could stay, beside those that have been fetched and not yet opened.
  [[nodiscard]] bool has_spare_room() const;
  // For the end of the job: finishes once the node's cache has the large files that the job has read.
  Task<> finish();

 private:
  // A file that the job is reading on the base, since it may want only a part.
  struct LargeFile {
    Handle<Entry> entry;
    view::Version version;
    uint64_t tally;  // as it was at first
    Nanoseconds since;
    bool is_library;
    uint64_t opens = 1;
  };

  [[nodiscard]] uint64_t kind_of(Handle<Entry> entry) const;
  [[nodiscard]] bool is_worth_fetching(Handle<Entry> entry) const;
  void note_miss(Handle<Entry> entry);
  bool has_room_to_keep(Handle<Entry> entry, int64_t size);
  void copy_what_was_read();
  Task<> follow_large_files();
  Task<> copy(LargeFile file);

  Context& context_;
  Fetcher& fetcher_;
  Evictor& evictor_;
  StreamFollower streams_{context_};
  std::unordered_map<uint32_t, LargeFile> large_;
  std::unordered_map<uint32_t, std::array<Nanoseconds, 2>> misses_;  // of each file that found no room: the last two
  std::set<uint32_t> read_uncopied_;  // large files that the job has read whole, and the page cache did not have
  std::set<uint64_t> locked_kinds_;
  size_t copying_ = 0;
  bool is_following_ = false;
};

}  // namespace sea::mover
