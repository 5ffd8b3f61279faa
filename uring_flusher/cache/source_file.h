// A file that is wanted from the base, and that the node's cache may have. Every function blocks.
#pragma once

#include <string>

#include <functional>
#include "uring_flusher/cache/node_cache.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {

class SourceFile {
 public:
  // Gives a copy of one version of the file, if the job's other nodes can spare the base that: see view/peers.h.
  using FromPeers = std::function<Fd(const struct stat&, bool may_want_part)>;

  // `cache` and `from_peers` may be null.
  SourceFile(std::string path, NodeCache* cache, FromPeers from_peers = {})
      : path_{std::move(path)}, cache_{cache}, from_peers_{std::move(from_peers)} {}

  // Each of these two fills in the status. False if the file is not one that a copy could stand in for.
  bool look(view::Ask who);
  bool open();
  void close() { file_ = Fd{}; }
  [[nodiscard]] int release() { return file_.release(); }

  // The rest need the status.
  [[nodiscard]] bool is_in_cache() const { return cache_ != nullptr && cache_->has(key()); }
  bool read_from_cache(FunctionRef<bool(std::string_view)> take);
  [[nodiscard]] bool has_peers() const { return static_cast<bool>(from_peers_); }
  // Gets a copy from another node, if that one's job is reading all of the file. The next function then gives it.
  bool follow_peers();
  // None if the bytes must come from the base.
  [[nodiscard]] Fd copy_from_peers();
  // From the cache, or else from the base and into the cache.
  bool read_whole(std::string& contents);
  // Null if the cache has the file, or will not take it.
  [[nodiscard]] std::unique_ptr<NodeCache::Draft> claim() const;
  // For one that is open: whether it is still as its status says.
  [[nodiscard]] bool is_unchanged() const;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] const struct stat& status() const { return status_; }
  [[nodiscard]] int fd() const { return file_.get(); }
  [[nodiscard]] bool came_from_cache() const { return came_from_cache_; }
  // Whether a change after its status was taken could have left that as it is.
  [[nodiscard]] bool is_doubtful() const { return is_doubtful_; }

 private:
  [[nodiscard]] NodeCache::Key key() const { return {path_, status_}; }

  [[nodiscard]] bool may_ask_peers() const { return has_peers() && !is_doubtful_ && status_.st_size > 0; }

  std::string path_;
  NodeCache* cache_;
  FromPeers from_peers_;
  Fd file_;
  Fd followed_;
  struct stat status_ {};
  bool came_from_cache_ = false;
  bool is_doubtful_ = false;
};

// Puts the file at this canonical path in the cache, with plain reads. Gives its size, or why it is not there.
struct Warmed {
  enum Outcome : uint8_t { stored, was_there, unsuitable, no_room } outcome;
  int64_t size;
};
Warmed warm(NodeCache& cache, const std::string& path);

}  // namespace sea::mover
