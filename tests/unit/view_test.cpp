#include <sys/wait.h>
#include <unistd.h>

#include <random>

#include "catch.h"
#include "sandbox.h"
#include "table/inode_map.h"
#include "table/temporary_names.h"
#include "table/tree.h"
#include "view/operations/rename.h"

namespace sea::test {
namespace {

using Names = std::vector<std::string>;

// Every link between records has its counterpart, and the counts are true.
void check_consistent(view::Table& table) {
  view::Transaction tx{table};
  uint32_t entries = 0;
  std::map<uint32_t, uint32_t> names_of_local;
  view::walk_atomically(tx, table.settings().bases[0].root.ref, [&](view::Ref<view::Entry> ref) {
    const view::Entry& entry = table[ref];
    if (!entry.parent) return;
    ++entries;
    if (entry.local) ++names_of_local[entry.local.cell];
    REQUIRE(view::find(table, entry.parent, table[entry.name]) == ref);
    REQUIRE(table[entry.next_sibling ? entry.next_sibling : view::directory_of(table, entry.parent).first_child]
                .previous_sibling == ref);
  });
  REQUIRE(entries == table.state().entries);
  REQUIRE(names_of_local.size() == table.state().locals);
  for (const auto& [cell, names] : names_of_local) REQUIRE(table[view::Ref<view::Local>{cell}].links == names);
  // Nothing is flushed in these tests.
  REQUIRE(table.state().locals_awaiting_mappings == table.state().locals);
}

[[noreturn]] void churn(Sandbox& run, unsigned seed) {
  std::mt19937 random{seed};
  const Names paths{"a", "b", "c", "a/a", "a/b", "b/a", "b/b", "a/a/c"};
  for (;;) {
    const std::string& first = paths[random() % paths.size()];
    const std::string& second = paths[random() % paths.size()];
    switch (random() % 6) {
      case 0:
        run.write(first, "data");
        break;
      case 1:
        run.mkdir(first);
        break;
      case 2:
        run.rename(first, second);
        break;
      case 3:
        run.link(first, second);
        break;
      case 4:
        run.unlink(first);
        break;
      default:
        run.rmdir(first);
    }
  }
}

}  // namespace

TEST_CASE("a listing merges the job's files with the base's, less what the job removed") {
  Sandbox run;
  write_file(run.base / "kept", "");
  write_file(run.base / "removed", "");
  write_file(run.base / view::temporary_name(1, 2).c_str(), "another run's copy in flight");
  run.write("new", "");
  run.write(".sea~0123456789abcdef012345", "a name that only looks like one of Sea's");
  run.unlink("removed");

  CHECK(run.list(".") == Names{".sea~0123456789abcdef012345", "kept", "new"});
  CHECK(read_tree(run.base).size() == 3);
}

TEST_CASE("a local file keeps its identity when the base is found to have given up the same inode number") {
  Sandbox run;
  run.write("new", "");
  const Fd file{static_cast<int>(run.open("new", O_RDONLY))};
  struct stat status {};
  REQUIRE(sys::fstat(file.get(), status) == 0);
  const view::Identity real = view::Identity::of(status);
  {
    view::Transaction tx{run.table};
    view::edit_mapping(tx, real);
    view::remove_mapping(tx, real);
  }

  CHECK(view::find_local(run.table, real));
  run.unlink("new");
  CHECK_FALSE(view::find_local(run.table, real));
  CHECK_FALSE(view::find_mapping(run.table, real));
}

TEST_CASE("local files that share a bucket of the inode map are found until they go, in any order") {
  const uint64_t first_to_go = GENERATE(0, 1, 2);
  Sandbox run;
  const auto colliding = [](uint64_t number) { return view::Identity{3 - number, 1 + number * 0x10001}; };
  for (uint64_t number = 0; number < 3; ++number) {
    run.write(std::to_string(number), "");
    view::Transaction tx{run.table};
    const auto local = tx[view::find(run.table, run.table.settings().bases[0].root.ref, std::to_string(number))].local;
    view::unmap_local(tx, local);
    view::map_local(tx, local, colliding(number));
  }

  for (uint64_t gone = 1; gone <= 3; ++gone) {
    run.unlink(std::to_string((first_to_go + gone - 1) % 3));
    for (uint64_t turn = 0; turn < 3; ++turn)
      CHECK(static_cast<bool>(view::find_local(run.table, colliding((first_to_go + turn) % 3))) == (turn >= gone));
  }
}

TEST_CASE("the table does not grow with the number of calls") {
  Sandbox run;
  const auto cycle = [&](int round) {
    const std::string name = "temporary-" + std::to_string(100'000 + round);
    run.status(name + ".absent");
    run.mkdir(name);
    run.write(name + "/file", "x");
    run.unlink(name + "/file");
    run.rmdir(name);
    view::sweep_orphans(run.table, [](const view::OrphanInode&) { return true; });  // as the mover would
  };
  cycle(0);
  const uint32_t top = run.table.state().top;
  for (int round = 1; round < 2000; ++round) cycle(round);
  CHECK(run.table.state().files_created == 2000);
  CHECK(run.table.state().top == top);
}

TEST_CASE("a process that mapped a small table follows it as it grows") {
  Sandbox run;
  view::Table early;
  REQUIRE(early.attach(run.table.directory()) == 0);
  REQUIRE(run.table.store_for_good(std::string(40 << 20, 'x')).size > 0);
  run.write("far", "");
  const auto root = early.settings().bases[0].root.ref;
  CHECK(early.read([&] { return view::find(early, root, "far").cell; }) * view::kCellBytes > 40 << 20);
  early.detach();
}

TEST_CASE("processes killed at any instruction leave a table that is whole") {
  Sandbox run;
  std::mt19937 random{7};
  for (int round = 0; round < 100; ++round) {
    std::array<pid_t, 2> jobs{};
    for (pid_t& job : jobs) {
      const auto seed = static_cast<unsigned>(random());
      if ((job = fork()) == 0) churn(run, seed);
    }
    for (const pid_t job : jobs) {
      sys::sleep(static_cast<Nanoseconds>(random() % (2 * kMillisecond)));
      kill(job, SIGKILL);
      int status = 0;
      waitpid(job, &status, 0);
      REQUIRE(WTERMSIG(status) == SIGKILL);
    }
    check_consistent(run.table);
  }
  const Names seen = run.list(".");
  REQUIRE(run.table.state().files_created > 0);
  REQUIRE(run.finish(make_engine("threads")).complete());
  Names flushed;
  for (const auto& entry : read_tree(run.base)) {
    if (entry.first.size() == 1) flushed.push_back(entry.first);
  }
  CHECK(flushed == seen);
}

TEST_CASE("of two renames of one file to one name, the second fails however they interleave") {
  Sandbox run;
  const bool local = GENERATE(true, false);
  local ? static_cast<void>(run.write("ticket", "")) : write_file(run.base / "ticket", "");
  const std::string from_path = run.base / "ticket";
  const std::string to_path = run.base / "won";
  view::Location from{run.table, {AT_FDCWD, from_path.c_str()}, view::Follow::never};
  REQUIRE(run.rename("ticket", "won") == 0);
  view::Location to{run.table, {AT_FDCWD, to_path.c_str()}, view::Follow::never};
  CHECK(view::rename(from, to, 0) == view::kRetry);
}

}  // namespace sea::test
