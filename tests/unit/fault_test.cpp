// Fails or kills each step of a flush, an eviction and a recovery in turn, and checks the promises after each.
#include "catch.h"
#include "faulty_engine.h"
#include "sandbox.h"
#include "support/files.h"
#include "table/temporary_names.h"

namespace sea::test {
namespace {

using mover::Role;

const std::string kLarge = std::string(1 << 20, 'a') + std::string(300'000, 'b');
const char* const kMoveAtOnce = "[flush]\ndelay = '0s'\n[[rule]]\nglob = '**'\naction = 'move'\n";

const Tree kBefore{{"input", "irreplaceable"}, {"state", "old state"}, {"old", "/"}, {"old/a", "a"}};
const Tree kAfter{{"input.gz", "compressed"}, {"state", "new state"},     {"out", "/"},
                  {"out/deep", "/"},          {"out/deep/large", kLarge}, {"out/one", "twins"},
                  {"out/two", "twins"},       {"out/link", "-> one"},     {"out/done", ""}};

// Every kind of change that the mover makes.
void do_job(Sandbox& run) {
  for (const auto& [path, contents] : kBefore) {
    if (contents != "/") write_file(run.base / path, contents);
  }
  const std::vector<long> results{run.mkdir("out"),
                                  run.mkdir("out/deep"),
                                  run.write("out/deep/large", kLarge),
                                  run.chmod("out/deep", 0550),
                                  run.write("out/one", "twins"),
                                  run.link("out/one", "out/two"),
                                  run.symlink("one", "out/link"),
                                  long{sys::close(static_cast<int>(run.open("out/done", O_WRONLY | O_CREAT)))},
                                  run.write("input.gz", "compressed"),
                                  run.write("state.new", "new state"),
                                  run.rename("state.new", "state"),
                                  run.unlink("input"),
                                  run.unlink("old/a"),
                                  run.rmdir("old")};
  REQUIRE(results == std::vector<long>(results.size(), 0));
  REQUIRE(read_tree(run.base) == kBefore);
}

// What must hold at every instant, with no recovery at all.
void check_nothing_is_lost_or_partial(const Sandbox& run) {
  Tree tree = read_tree(run.base);
  std::erase_if(tree, [](const auto& entry) { return is_temporary(entry.first); });
  const auto agrees = [](const Tree& version, const auto& entry) {
    return version.contains(entry.first) && version.at(entry.first) == entry.second;
  };
  for (const auto& entry : tree) {
    INFO(entry.first);
    REQUIRE((agrees(kBefore, entry) || agrees(kAfter, entry)));
  }
  const bool all_old_remains =
      std::all_of(kBefore.begin(), kBefore.end(), [&](const auto& entry) { return agrees(tree, entry); });
  for (const auto& entry : kAfter) {
    INFO(entry.first);
    REQUIRE((all_old_remains || entry.first == "state" || agrees(tree, entry)));
  }
  REQUIRE((tree.contains("input") || tree.at("state") == "new state"));
}

void check_complete(const Sandbox& run) {
  namespace fs = std::filesystem;
  const Tree tree = read_tree(run.base);
  for (const auto& entry : tree) UNSCOPED_INFO(entry.first << ": " << entry.second.substr(0, 20));
  REQUIRE((tree == kAfter));
  REQUIRE(fs::equivalent(run.base / "out/one", run.base / "out/two"));
  REQUIRE(fs::status(run.base / "out/deep").permissions() == fs::perms{0550});
}

// In the background, evicting each file, and then to the end. True if all of it worked.
bool flush_and_evict(Sandbox& run, std::unique_ptr<mover::Engine> engine, Nanoseconds retry_timeout) {
  bool complete = false;
  run.with_mover(
      std::move(engine), Role::supervisor,
      [&](mover::Mover& mover) {
        const view::Report& report = run.table.header().report;
        run_until(mover, [&] { return report.errors > 0 || (report.files_evicted == 5 && report.names_removed == 3); });
        complete = mover.loop().run(mover.finish()).complete();
      },
      retry_timeout);
  return complete;
}

// Flushes the job's one file in another process. False if that was killed at the chosen step.
bool survives_one_flush(Sandbox& run, Fault fault, int chosen) {
  return survives([&] {
    int steps = 0;
    run.with_mover(
        std::make_unique<FaultyEngine>(make_engine("threads"), fault, chosen, steps), Role::supervisor,
        [&](mover::Mover& mover) { run_until(mover, [&] { return run.table.header().report.files_flushed == 1; }); });
  });
}

}  // namespace

TEST_CASE("any one step of a flush may fail, and the flush still completes", "[engine]") {
  const std::string engine = engine_under_test();
  const Fault fault = GENERATE(Fault::fails, Fault::fails_but_happens);
  for (int chosen = 0, steps = 1; chosen < steps; ++chosen) {
    CAPTURE(engine, fault, chosen);
    Sandbox run{kMoveAtOnce};
    do_job(run);
    steps = 0;
    REQUIRE(flush_and_evict(
        run, std::make_unique<FaultyEngine>(make_engine(engine), fault, chosen, steps, chosen % 2 == 0 ? EIO : ESTALE),
        5 * kSecond));
    check_complete(run);
  }
}

TEST_CASE("a base that fails for good at any step is reported, and recovery finishes the work", "[engine]") {
  const std::string engine = engine_under_test();
  for (int chosen = 0, steps = 1; chosen < steps; ++chosen) {
    CAPTURE(engine, chosen);
    Sandbox run{kMoveAtOnce};
    do_job(run);
    steps = 0;
    if (flush_and_evict(
            run, std::make_unique<FaultyEngine>(make_engine(engine), Fault::fails_from_then_on, chosen, steps, ENOSPC),
            1)) {
      check_complete(run);
      continue;
    }
    check_nothing_is_lost_or_partial(run);
    REQUIRE(run.finish(make_engine(engine), Role::recovery).complete());
    check_complete(run);
  }
}

TEST_CASE("the mover may be killed at any step of a flush or an eviction", "[engine]") {
  const std::string engine = engine_under_test();
  const Fault fault = GENERATE(Fault::dies_before, Fault::dies_after);
  int chosen = 0;
  for (bool survived = false; !survived; ++chosen) {
    CAPTURE(engine, fault, chosen);
    Sandbox run{kMoveAtOnce};
    do_job(run);
    int steps = 0;
    survived = survives([&] {
      flush_and_evict(run, std::make_unique<FaultyEngine>(make_engine(engine), fault, chosen, steps), 5 * kSecond);
    });
    check_nothing_is_lost_or_partial(run);
    // The job outlives the mover, and must see no difference.
    if (!survived) REQUIRE(run.list(".") == std::vector<std::string>{"input.gz", "out", "state"});
    REQUIRE(run.finish(make_engine(engine), Role::recovery).complete());
    check_complete(run);
  }
  CHECK(chosen > 40);
}

TEST_CASE("any step of a pack may fail or be killed, and the input goes only once one whole archive is there") {
  const Fault fault = GENERATE(Fault::fails, Fault::fails_but_happens, Fault::dies_before, Fault::dies_after);
  constexpr int kMostSteps = 32;
  for (int chosen = 0; chosen < kMostSteps; ++chosen) {
    CAPTURE(fault, chosen);
    Sandbox run{"[[rule]]\nglob = 'work'\naction = 'pack'\n"};
    write_file(run.base / "input", "original");
    const std::vector<long> results{run.mkdir("work"), run.write("work/result", kLarge), run.unlink("input")};
    REQUIRE(results == std::vector<long>(results.size(), 0));
    int steps = 0;
    const bool survived = survives([&] {
      static_cast<void>(run.finish(std::make_unique<FaultyEngine>(make_engine("threads"), fault, chosen, steps, EIO)));
    });
    if (chosen == kMostSteps - 1) REQUIRE(survived);
    const auto archive_is_whole = [&] {
      const std::string unpack = "cd " + shell_word(run.scratch.path().string()) + " && tar -xf " +
                                 shell_word((run.base / "work.tar.zst").string());
      return std::system(unpack.c_str()) == 0 && read_file(run.scratch.path() / "work/result") == kLarge;
    };
    REQUIRE((read_tree(run.base).contains("input") || archive_is_whole()));
    REQUIRE(run.finish(make_engine("threads"), Role::recovery).complete());
    REQUIRE(read_tree(run.base).size() == 1);
    REQUIRE(archive_is_whole());
  }
}

TEST_CASE("recovery may itself be killed at any step, and run again", "[engine]") {
  const std::string engine = engine_under_test();
  const Fault fault = GENERATE(Fault::dies_before, Fault::dies_after);
  constexpr int kMidFlush = 25;
  int chosen = 0;
  for (bool survived = false; !survived; ++chosen) {
    CAPTURE(engine, fault, chosen);
    Sandbox run;
    do_job(run);
    int steps = 0;
    REQUIRE_FALSE(survives([&] {
      static_cast<void>(run.finish(std::make_unique<FaultyEngine>(make_engine(engine), fault, kMidFlush, steps)));
    }));
    survived = survives([&] {
      static_cast<void>(
          run.finish(std::make_unique<FaultyEngine>(make_engine(engine), fault, chosen, steps), Role::recovery));
    });
    check_nothing_is_lost_or_partial(run);
    REQUIRE(run.finish(make_engine(engine), Role::recovery).complete());
    check_complete(run);
  }
  CHECK(chosen > 20);
}

TEST_CASE("the only copy of an input keeps its old name on the base until its deferred new name has arrived") {
  const Fault fault = GENERATE(Fault::dies_before, Fault::dies_after);
  int chosen = 0;
  for (bool survived = false; !survived; ++chosen) {
    CAPTURE(fault, chosen);
    Sandbox run{"[flush]\ndelay = '0s'\n[[rule]]\nglob = 'out.gz'\naction = 'defer'\n"};
    write_file(run.base / "in", "irreplaceable");
    REQUIRE(run.write("in.gz", "compressed") == 0);
    REQUIRE(run.unlink("in") == 0);
    run.with_mover(make_engine("threads"), Role::supervisor, [&](mover::Mover& mover) {
      REQUIRE(run_until(mover, [&] { return run.table.header().report.names_removed == 1; }));
    });
    REQUIRE(run.rename("in.gz", "out.gz") == 0);
    // The background has time for whatever it thinks is due while it flushes this.
    REQUIRE(run.write("marker", "later") == 0);
    survived = survives([&] {
      int steps = 0;
      run.with_mover(std::make_unique<FaultyEngine>(make_engine("threads"), fault, chosen, steps), Role::supervisor,
                     [&](mover::Mover& mover) {
                       run_until(mover, [&] { return std::filesystem::exists(run.base / "marker"); });
                       static_cast<void>(mover.loop().run(mover.finish()));
                     });
    });
    REQUIRE((read_file(run.base / "in.gz") == "compressed" || read_file(run.base / "out.gz") == "compressed"));
    REQUIRE(run.finish(make_engine("threads"), Role::recovery).complete());
    REQUIRE(read_tree(run.base) == Tree{{"marker", "later"}, {"out.gz", "compressed"}});
  }
  CHECK(chosen > 10);
}

TEST_CASE("removing a name whose flush was cut short takes the job's file from the base, and never another node's") {
  const Fault fault = GENERATE(Fault::dies_before, Fault::dies_after);
  const Role successor = GENERATE(Role::supervisor, Role::recovery);
  const bool only_touched = GENERATE(true, false);
  const bool other_node_writes = GENERATE(true, false);
  int chosen = 0;
  for (bool survived = false; !survived; ++chosen) {
    CAPTURE(fault, successor, only_touched, other_node_writes, chosen);
    Sandbox run{"[flush]\ndelay = '0s'\n"};
    REQUIRE((only_touched ? sys::close(static_cast<int>(run.open("name", O_WRONLY | O_CREAT)))
                          : run.write("name", "mine")) == 0);
    survived = survives_one_flush(run, fault, chosen);
    REQUIRE(run.unlink("name") == 0);
    if (other_node_writes) {
      write_file(run.base / "next", "another node's");
      std::filesystem::rename(run.base / "next", run.base / "name");
    }
    REQUIRE(run.finish(make_engine("threads"), successor).complete());
    REQUIRE(read_tree(run.base) == (other_node_writes ? Tree{{"name", "another node's"}} : Tree{}));
  }
  CHECK(chosen > 2);
}

TEST_CASE("recovery knows an empty file that a dead mover made for its own, and finishes it") {
  const Fault fault = GENERATE(Fault::dies_before, Fault::dies_after);
  int chosen = 0;
  for (bool survived = false; !survived; ++chosen) {
    CAPTURE(fault, chosen);
    Sandbox run{"[flush]\ndelay = '0s'\n"};
    REQUIRE(sys::close(static_cast<int>(run.open("done", O_WRONLY | O_CREAT))) == 0);
    survived = survives_one_flush(run, fault, chosen);
    REQUIRE(run.chmod("done", 0600) == 0);
    REQUIRE(run.finish(make_engine("threads"), Role::recovery).complete());
    REQUIRE(read_tree(run.base) == Tree{{"done", ""}});
    REQUIRE(std::filesystem::status(run.base / "done").permissions() == std::filesystem::perms{0600});
  }
  CHECK(chosen > 2);
}

}  // namespace sea::test
