// Staging directories, and new directories that are published whole, with every step failing or fatal in turn.
#include "catch.h"
#include "faulty_engine.h"
#include "sandbox.h"
#include "support/files.h"

namespace sea::test {
namespace {

namespace fs = std::filesystem;

const Tree kOldFiles{{"chunks", "/"}, {"chunks/0", "old"}, {"chunks/1", "old"}, {"x", "/"}, {"y", "/"}};
const Tree kNewFiles{{"chunks", "/"}, {"chunks/0", "new"}, {"chunks/1", "new"}, {"x", "/"},
                     {"x/a", "a"},    {"x/b", "b"},        {"y", "/"},          {"y/a", "a"},
                     {"y/b", "b"},    {"new", "/"},        {"new/a", "a"},      {"new/b", "b"}};

// Files that are linked in, a directory that goes whole, and then files that are renamed in under one lock file.
void crowd_the_directories(Sandbox& run) {
  for (const char* directory : {"chunks", "x", "y"}) fs::create_directory(run.base / directory);
  for (const char* name : {"chunks/0", "chunks/1"}) write_file(run.base / name, "old");
  REQUIRE(run.mkdir("new") == 0);
  for (const char* name : {"x/a", "x/b", "y/a", "y/b", "new/a", "new/b"})
    REQUIRE(run.write(name, {name[strlen(name) - 1]}) == 0);
  for (const char* name : {"chunks/0", "chunks/1"}) {
    REQUIRE(run.write("part", "new") == 0);
    REQUIRE(run.rename("part", name) == 0);
    view::Transaction tx{run.table};
    const view::Ref<view::Entry> chunks = view::find(run.table, run.table.settings().bases[0].root.ref, "chunks");
    tx.edit(view::find(run.table, chunks, last_component(name))).was_read = true;
  }
}

bool finish_staging(Sandbox& run, std::unique_ptr<mover::Engine> engine) {
  bool is_complete = false;
  run.with_mover(std::move(engine), mover::Role::supervisor, [&](mover::Mover& mover) {
    mover.stage_from(1);
    is_complete = mover.loop().run(mover.finish()).complete();
  });
  return is_complete;
}

void check_each_file_is_whole(const Sandbox& run) {
  const Tree tree = read_tree(run.base);
  for (const auto& [path, contents] : tree) {
    INFO(path);
    REQUIRE((is_temporary(path) || kNewFiles.at(path) == contents || kOldFiles.at(path) == contents));
  }
  for (const auto& [path, contents] : kOldFiles) REQUIRE(tree.contains(path));
}

void check_all_has_arrived(const Sandbox& run) {
  const Tree tree = read_tree(run.base);
  for (const auto& [path, contents] : tree) UNSCOPED_INFO(path << ": " << contents);
  REQUIRE((tree == kNewFiles));
  REQUIRE(fs::hard_link_count(run.base / "x/a") == 1);
}

}  // namespace

TEST_CASE("a crowded directory gets one step for each file, and a new one gets none") {
  Sandbox run{"", Sandbox::Base::slow};
  crowd_the_directories(run);
  std::map<std::string, int> steps;
  const auto count = [&](const mover::Operation& step) {
    const bool is_staged = step.at.path != nullptr && strchr(step.at.path, '/') != nullptr;
    ++steps[(is_staged ? "staged " : "") + std::string{step.name}];
  };
  REQUIRE(finish_staging(run, std::make_unique<WatchedEngine>(make_engine("threads"), count)));
  check_all_has_arrived(run);
  CHECK(steps["staged link"] == 4);
  CHECK(steps["staged rename"] == 2);
  CHECK(steps["rename"] == 0);
  CHECK(steps["lock"] == 1);
  CHECK(steps["rename a directory"] == 1);
}

TEST_CASE("staging directories are private, and a file that cannot be staged is flushed all the same") {
  Sandbox run{"[flush]\ndelay = '0s'\n", Sandbox::Base::slow};
  fs::create_directory(run.base / "out");
  fs::permissions(run.base / "out", fs::perms::all);
  for (const char* name : {"out/a", "out/b"}) REQUIRE(run.write(name, "data") == 0);
  std::set<fs::perms> modes;
  const auto spoil = [&](const mover::Operation& step) {
    if (step.kind != mover::Operation::Kind::mkdir) return;
    const fs::path staging = run.base / "out" / *fs::path{step.at.path}.begin();
    if (fs::exists(staging)) modes.insert(fs::status(staging).permissions());
    fs::remove_all(staging);
  };
  REQUIRE(finish_staging(run, std::make_unique<WatchedEngine>(make_engine("threads"), spoil)));
  CHECK(modes == std::set{fs::perms::owner_all});
  CHECK(run.table.header().report.errors == 0);
  CHECK(read_tree(run.base) == Tree{{"out", "/"}, {"out/a", "data"}, {"out/b", "data"}});
}

TEST_CASE("any step of staging or of publishing a directory may fail or be fatal", "[long]") {
  const Fault fault = GENERATE(Fault::fails, Fault::fails_but_happens, Fault::dies_after);
  for (int chosen = 0, steps = 1; chosen < steps; ++chosen) {
    CAPTURE(fault, chosen);
    Sandbox run{"", Sandbox::Base::slow};
    crowd_the_directories(run);
    const auto flush = [&] {
      steps = 0;
      return finish_staging(run, std::make_unique<FaultyEngine>(make_engine("threads"), fault, chosen, steps));
    };
    if (fault != Fault::dies_after) {
      REQUIRE(flush());
    } else if (!survives(flush)) {
      check_each_file_is_whole(run);
      REQUIRE(run.finish(make_engine("threads"), mover::Role::recovery).complete());
      steps = chosen + 2;
    }
    check_all_has_arrived(run);
  }
}

TEST_CASE("a directory that another node makes while ours is being filled keeps its inode, and gets our files") {
  const auto kind = GENERATE(Sandbox::Base::local, Sandbox::Base::slow);
  Sandbox run{"", kind};
  crowd_the_directories(run);
  struct stat theirs {};
  const auto overtake = [&](const mover::Operation& step) {
    if (std::string_view{step.name} == "rename a directory" && fs::create_directory(run.base / "new"))
      stat((run.base / "new").c_str(), &theirs);
  };
  REQUIRE(finish_staging(run, std::make_unique<WatchedEngine>(make_engine("threads"), overtake)));
  check_all_has_arrived(run);
  struct stat now {};
  REQUIRE(stat((run.base / "new").c_str(), &now) == 0);
  CHECK(now.st_ino == theirs.st_ino);
}

TEST_CASE("what the job does to a directory's files while it is being filled is what arrives") {
  Sandbox run{"", Sandbox::Base::slow};
  REQUIRE(run.mkdir("new") == 0);
  for (const char* name : {"new/kept", "new/removed", "new/renamed", "new/rewritten"})
    REQUIRE(run.write(name, "1") == 0);
  int sent = 0;
  const auto interfere = [&](const mover::Operation& step) {
    if (std::string_view{step.name} != "send" || ++sent != 4) return;
    CHECK(run.unlink("new/removed") == 0);
    CHECK(run.rename("new/renamed", "new/elsewhere") == 0);
    CHECK(run.write("new/rewritten", "2") == 0);
  };
  run.with_mover(std::make_unique<WatchedEngine>(make_engine("threads"), interfere), mover::Role::supervisor,
                 [&](mover::Mover& mover) {
                   mover.drain();
                   REQUIRE(run_until(mover, [&] { return sent > 4; }));
                   REQUIRE(mover.loop().run(mover.finish()).complete());
                 });
  CHECK(read_tree(run.base) == Tree{{"new", "/"}, {"new/kept", "1"}, {"new/elsewhere", "1"}, {"new/rewritten", "2"}});
}

TEST_CASE("a directory that the job has removed and made again is not taken for the old one") {
  Sandbox run{"", Sandbox::Base::slow};
  write_file(run.base / "out/old", "old");
  int mistaken = 0;
  const auto check = [&](const mover::Operation& step) {
    struct stat directory {};
    if (step.kind == mover::Operation::Kind::open && fstat(step.at.dir, &directory) == 0 && directory.st_nlink == 0)
      ++mistaken;
  };
  run.with_mover(std::make_unique<WatchedEngine>(make_engine("threads"), check), mover::Role::supervisor,
                 [&](mover::Mover& mover) {
                   REQUIRE(run.unlink("out/old") == 0);
                   REQUIRE(run.rmdir("out") == 0);
                   REQUIRE(run_until(mover, [&] { return run.table.header().report.names_removed == 2; }));
                   REQUIRE(run.mkdir("out") == 0);
                   for (const char* name : {"out/a", "out/b"}) REQUIRE(run.write(name, "small") == 0);
                   REQUIRE(run.write("out/large", std::string(4 << 20, 'x')) == 0);
                   REQUIRE(mover.loop().run(mover.finish()).complete());
                 });
  CHECK(mistaken == 0);
  CHECK(read_tree(run.base).size() == 4);
}

TEST_CASE("an input waits for a large file only if that may hold its data") {
  const bool is_overwritten = GENERATE(false, true);
  CAPTURE(is_overwritten);
  Sandbox run;
  write_file(run.base / "input", "data");
  REQUIRE(run.write("input.gz", "compressed") == 0);
  REQUIRE(run.unlink("input") == 0);
  sys::sleep(30 * kMillisecond);  // longer than a tick of the tier's clock
  REQUIRE(run.write("large", std::string(8 << 20, 'x')) == 0);
  if (is_overwritten) REQUIRE(write_all(Fd{static_cast<int>(run.open("input.gz", O_WRONLY))}.get(), "other") == 0);

  // It holds back the large file's writes for as long as anything else is under way.
  struct Holding final : mover::Engine {
    std::unique_ptr<Engine> real = std::make_unique<ScheduledEngine>(0);
    std::vector<mover::Operation*> held;
    int idle_turns = 0;

    [[nodiscard]] std::string_view name() const override { return "holding"; }
    [[nodiscard]] int notifier() const override { return real->notifier(); }
    void submit(mover::Operation& step) override {
      step.kind == mover::Operation::Kind::write ? held.push_back(&step) : real->submit(step);
    }
    void collect(std::vector<mover::Operation*>& finished) override {
      real->collect(finished);
      idle_turns = finished.empty() ? idle_turns + 1 : 0;
      for (; !held.empty() && idle_turns > 20; held.pop_back()) real->submit(*held.back());
      eventfd_write(notifier(), 1);
    }
  };
  std::optional<bool> had_large;
  const auto watch = [&](const mover::Operation& step) {
    if (step.kind == mover::Operation::Kind::unlink) had_large = fs::exists(run.base / "large");
  };
  REQUIRE(run.finish(std::make_unique<WatchedEngine>(std::make_unique<Holding>(), watch)).complete());
  CHECK(had_large == is_overwritten);
}

}  // namespace sea::test
