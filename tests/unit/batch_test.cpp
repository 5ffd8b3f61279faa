// However the mover's steps interleave, a batch ends as its changes made one by one would.
#include <fstream>

#include "catch.h"
#include "faulty_engine.h"
#include "sandbox.h"

namespace sea::test {
namespace {

namespace fs = std::filesystem;

std::string random_path(std::mt19937_64& random) {
  std::string path = "d" + std::to_string(random() % 4);
  if (random() % 2 == 0) path += "/s" + std::to_string(random() % 3);
  return path + "/f" + std::to_string(random() % 5);
}

void seed_base(const fs::path& root) {
  for (const char* directory : {"d0", "d0/s0", "d1", "d1/s1"}) {
    fs::create_directory(root / directory);
    for (const char* name : {"f0", "f1", "f2"}) write_file(root / directory / name, directory);
  }
}

// The same change in the run, where it waits for the batch, and at once in a plain directory. None needs a mover.
void make_change(Sandbox& run, const fs::path& plain, std::mt19937_64& random, std::set<std::string>& local) {
  const std::string path = random_path(random);
  const std::string other = random_path(random);
  const auto make_parents = [&](const fs::path& file) {
    for (const fs::path& directory : {*file.begin(), file.parent_path()}) {
      if (fs::create_directory(plain / directory)) REQUIRE(run.mkdir(directory) == 0);
    }
  };
  const uint64_t choice = random() % 6;
  if (choice < 3) {
    const std::string contents(random() % 8 == 0 ? 3 << 20 : random() % 100, static_cast<char>('a' + random() % 26));
    make_parents(path);
    REQUIRE(run.write(path, contents) >= 0);
    std::ofstream{plain / path} << contents;
    local.insert(path);
  } else if (choice == 3) {
    REQUIRE((run.unlink(path) == 0) == fs::remove(plain / path));
    local.erase(path);
  } else if (local.contains(path) && path != other && (choice == 4 || !fs::exists(plain / other))) {
    make_parents(other);
    REQUIRE((choice == 4 ? run.rename(path, other) : run.link(path, other)) == 0);
    const bool same_file = fs::exists(plain / other) && fs::equivalent(plain / path, plain / other);
    choice == 4 ? fs::rename(plain / path, plain / other) : fs::create_hard_link(plain / path, plain / other);
    if (choice == 4 && !same_file) local.erase(path);
    local.insert(other);
  }
}

}  // namespace

TEST_CASE("a parallel batch ends as the serial changes do") {
  const uint64_t seed = GENERATE(range(1, 9));
  const uint64_t order = GENERATE(0, 1, 2);
  const auto kind = seed % 2 == 0 ? Sandbox::Base::local : Sandbox::Base::slow;
  CAPTURE(seed, order);
  Sandbox run{"", kind};
  const Scratch plain;
  seed_base(run.base);
  seed_base(plain.path());
  std::mt19937_64 random{seed};
  std::set<std::string> local;
  for (int change = 0; change < 120; ++change) make_change(run, plain.path(), random, local);

  run.with_mover(order == 2 ? make_engine("threads") : std::make_unique<ScheduledEngine>(order * seed),
                 mover::Role::supervisor, [](mover::Mover& mover) {
                   mover.stage_from(1);
                   REQUIRE(mover.loop().run(mover.finish()).complete());
                 });

  CHECK((read_tree(run.base) == read_tree(plain.path())));
  for (const std::string& path : local)
    CHECK(fs::hard_link_count(run.base / path) == fs::hard_link_count(plain.path() / path));
}

}  // namespace sea::test
