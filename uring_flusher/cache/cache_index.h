// Keeps a node's cache within its size, and chooses what makes way.
//
// Training reads a set again and again, so dropping the least recently used would save nothing once the set is larger
// than the cache. An entry therefore makes way only if it has gone unused for a day, or for the whole of a run that
// found the cache full.
#pragma once

#include <array>
#include <mutex>
#include <string>

#include "support/fd.h"
#include "support/function_ref.h"
#include "support/sys.h"

namespace sea::mover {

class CacheIndex {
 public:
  // Entries are spread over this many directories, so that making room never reads more than a few.
  static constexpr size_t kShards = 256;
  static std::string shard_name(size_t shard);

  struct Totals {
    int64_t limit = 0;
    int64_t bytes = 0;
    int64_t files = 0;
  };

  // `directory` must outlive it. A `limit` of 0 keeps the last one, or else takes a quarter of the device.
  CacheIndex(int directory, int64_t limit);

  // Gives the open file this size, if there is room for that.
  bool reserve(size_t shard, int fd, int64_t size);
  void remove(size_t shard, const std::string& name);
  // For the end of a run. If it found the cache full, what it did not use may make way from now on.
  void end_run();

  // Reads every shard.
  Totals count();
  // Removes every entry, and gives what there was.
  Totals clear();

 private:
  struct Stored {
    uint64_t magic;
    int64_t limit;
    Nanoseconds unused_before;
    uint64_t next_shard;
    std::array<int64_t, kShards> bytes;
    uint64_t checksum;

    [[nodiscard]] int64_t total() const;
  };

  // Calls `change` with the index locked and whole. False if it cannot be had.
  bool update(FunctionRef<void(Stored&)> change);
  // Counts a shard anew, and removes what was last used before this time until `wanted` bytes are free. Gives its
  // files.
  int64_t sweep(Stored& index, size_t shard, Nanoseconds used_before, int64_t wanted) const;
  bool make_room(Stored& index, int64_t bytes);
  Totals sweep_all(Nanoseconds used_before);

  int directory_;
  Nanoseconds started_ = sys::file_time();
  std::mutex mutex_;  // the file's lock does not keep this process's threads apart
  Fd file_;
  int64_t limit_;
  int64_t looks_left_ = 4096;  // at entries, for room; each one that is stored earns more
  size_t barren_shards_ = 0;
  bool was_full_ = false;
};

}  // namespace sea::mover
