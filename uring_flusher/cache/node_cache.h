// Copies of inputs that outlive a run, in a directory that the user's runs on one node share with no daemon.
//
// Invariant: nothing here is trusted. An entry is served only if it records the very version that the base has now and
// its bytes match their checksum, so whatever happens to the directory costs only speed. docs/cache.md has the format.
// Every function blocks, and any thread may call it.
#pragma once

#include <sys/stat.h>

#include <array>
#include <memory>
#include <mutex>
#include <string>

#include "support/error.h"
#include "support/fd.h"
#include "support/function_ref.h"
#include "uring_flusher/cache/cache_index.h"

namespace sea::mover {

// Whether a file changed so lately that a further change could leave its times as they are.
bool has_just_changed(const struct stat& status);

class NodeCache {
 public:
  // One version of the file at one path.
  struct Key {
    Key(std::string_view path, const struct stat& status);
    bool operator==(const Key&) const = default;

    size_t shard;
    std::string name;  // below the cache's directory
    std::array<uint64_t, 2> version;
    int64_t size;
  };

  // The sole right to make an entry, with its room set aside. Its bytes go at the start of fd().
  class Draft {
   public:
    Draft(NodeCache& cache, Key key, Fd file) : cache_{cache}, key_{std::move(key)}, file_{std::move(file)} {}
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    [[nodiscard]] int fd() const { return file_.get(); }
    bool commit();

   private:
    NodeCache& cache_;
    Key key_;
    Fd file_;
  };

  // Makes the user's own directory in `place` if need be. With a `size` of 0 it keeps the one that it has. Throws
  // Refusal.
  NodeCache(const std::string& place, int64_t size);
  // Where that directory is.
  static std::string directory_in(const std::string& place);

  [[nodiscard]] bool has(const Key& key) const;
  // Hands the entry to `take` in pieces. False if it is missing or damaged, which shows only after the last piece.
  bool read(const Key& key, FunctionRef<bool(std::string_view)> take);
  // Waits a while for another run that is making the entry. Null if it is there by then, or there is no room for it.
  std::unique_ptr<Draft> claim(const Key& key);

  [[nodiscard]] CacheIndex& index() { return index_; }

 private:
  [[nodiscard]] Fd open_entry(const Key& key, uint64_t& checksum) const;
  [[nodiscard]] Fd lock_draft(const Key& key) const;

  Fd directory_;
  CacheIndex index_;
};

}  // namespace sea::mover
