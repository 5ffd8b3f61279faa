// The cache that outlives a run, apart from any run.
#include "uring_flusher/cache/node_cache.h"

#include "catch.h"
#include "sandbox.h"

namespace sea::test {
namespace {

namespace fs = std::filesystem;
using mover::NodeCache;

struct stat status_of_sample() {
  struct stat status {};
  status.st_ino = 7;
  status.st_mode = S_IFREG | 0644;
  status.st_size = 6;
  status.st_mtim = status.st_ctim = {1000, 5};
  return status;
}

bool store(NodeCache& cache, const std::string& path) {
  const auto draft = cache.claim({path, status_of_sample()});
  return draft && pwrite(draft->fd(), "voxels", 6, 0) == 6 && draft->commit();
}

std::string served(NodeCache& cache, const std::string& path, const struct stat& status = status_of_sample()) {
  std::string contents;
  return cache.read({path, status}, [&](std::string_view piece) { return contents.append(piece), true; }) ? contents
                                                                                                          : "";
}

}  // namespace

// Run by hand when the format's version changes: build/tests/run_test '[write-cache-sample]'
TEST_CASE("write a sample of the current cache", "[.write-cache-sample]") {
  const Scratch place;
  NodeCache cache{place.path(), 1 << 20};
  REQUIRE(store(cache, "/base/input"));
  fs::copy(NodeCache::directory_in(place.path()), SEA_FORMATS_DIR "/cache-v1", fs::copy_options::recursive);
}

TEST_CASE("version 1 of the cache opens whole, and serves only the version that it holds") {
  const Scratch place;
  fs::copy(SEA_FORMATS_DIR "/cache-v1", NodeCache::directory_in(place.path()), fs::copy_options::recursive);
  fs::permissions(NodeCache::directory_in(place.path()), fs::perms::owner_all);
  NodeCache cache{place.path(), 0};

  CHECK(cache.index().count().limit == 1 << 20);
  CHECK(served(cache, "/base/input") == "voxels");
  CHECK(served(cache, "/base/other").empty());
  struct stat rewritten = status_of_sample();
  ++rewritten.st_ctim.tv_nsec;
  CHECK(served(cache, "/base/input", rewritten).empty());
}

TEST_CASE("a set that is larger than the cache keeps a fixed part of it, run after run") {
  const Scratch place;
  constexpr int kRoomFor = 20;
  for (int run = 0; run < 3; ++run) {
    NodeCache cache{place.path(), int64_t{kRoomFor} * 4096};
    int hits = 0;
    for (int file = 0; file < 2 * kRoomFor; ++file) {
      const std::string path = "/base/" + std::to_string(file);
      served(cache, path).empty() ? static_cast<void>(store(cache, path)) : static_cast<void>(++hits);
    }
    cache.index().end_run();
    CHECK(hits == (run == 0 ? 0 : kRoomFor));
    CHECK(cache.index().count().files == kRoomFor);
  }
}

}  // namespace sea::test
