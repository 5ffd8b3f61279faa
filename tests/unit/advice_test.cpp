#include <unistd.h>

#include "catch.h"
#include "sandbox.h"
#include "table/inode_map.h"
#include "trace/in_run/adviser.h"
#include "trace/in_run/messages.h"
#include "uring_flusher/prefetch/miss_density.h"

namespace sea::test {

TEST_CASE("a mapped file is read only where its misses are dense, and only once") {
  constexpr int64_t kMebibyte = 1 << 20;
  constexpr int64_t kSize = int64_t{100} << 30;
  mover::MissDensity density;
  for (int64_t offset = 0; offset < kSize; offset += 10 * kMebibyte)
    REQUIRE(density.note_miss(offset, kSize, kSize).empty());

  std::vector<int64_t> pieces;
  for (int64_t miss = 0; miss < 100; ++miss) {
    for (const int64_t piece : density.note_miss(69 * kMebibyte + miss * 4096, kSize, kSize))
      pieces.push_back(piece / kMebibyte);
  }
  CHECK(pieces == std::vector<int64_t>{69, 70, 71, 64, 65, 66, 67, 68});
}

TEST_CASE("the recorder's refusal is heard although it ended with a message unread") {
  Fd ours;
  Fd theirs;
  REQUIRE(connect_pair(ours, theirs));
  trace::say(ours.get(), {"unread"});
  trace::say(theirs.get(), {"refusal"});
  theirs = Fd{};
  CHECK(trace::hear(ours.get()) == trace::Words{"refusal"});
}

TEST_CASE("no part of a mapped file that is larger than the budget is read") {
  mover::MissDensity density;
  for (int64_t page = 0; page < 2048; ++page) REQUIRE(density.note_miss(page * 4096, 8 << 20, 4 << 20).empty());
}

TEST_CASE("the mover is told when a file that was open for long is closed, and not of a young one") {
  const bool is_old = GENERATE(true, false);
  Sandbox run;
  const Fd file{static_cast<int>(run.open("out", O_WRONLY | O_CREAT))};
  struct stat real {};
  REQUIRE(fstat(file.get(), &real) == 0);
  const view::Handle<view::Local> local = view::find_local(run.table, view::Identity::of(real));
  mover::EventReader{run.table}.read();
  const Nanoseconds opened_at = sys::now() + (is_old ? -kSecond : 1000 * kSecond);
  view::Transaction{run.table}.edit(local.ref).touched_at = opened_at;

  trace::Adviser{run.table}.hear(trace::Use{.inode = {real.st_dev, real.st_ino}, .written = {1, 1}});

  CHECK(mover::EventReader{run.table}.read() == is_old);
}

}  // namespace sea::test
