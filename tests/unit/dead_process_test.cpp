// What becomes of a rename on the base whose process died before it could record the outcome.
#include "catch.h"
#include "faulty_engine.h"
#include "sandbox.h"
#include "table/tree.h"
#include "view/name_locks.h"

namespace sea::test {
namespace {

// The job was renaming the base's "source" over its own "target", which the base has yet to get.
void die_in_rename(Sandbox& run) {
  write_file(run.base / "source", "the base's");
  REQUIRE(run.status("source").st_size > 0);
  REQUIRE(run.write("target", "the job's") == 0);
  view::Transaction tx{run.table};
  const view::Ref<view::Entry> root = run.table.settings().bases[0].root.ref;
  view::record_abandoned_rename(tx, view::NameLockState::kMoverSlot + 1, view::find(run.table, root, "source"),
                                view::find(run.table, root, "target"));
}

}  // namespace

TEST_CASE("a dead process's rename counts as made only if its file is at the target") {
  Sandbox run;
  die_in_rename(run);
  Tree expected;
  SECTION("it was made") {
    std::filesystem::rename(run.base / "source", run.base / "target");
    expected = {{"target", "the base's"}};
  }
  SECTION("it was not") { expected = {{"source", "the base's"}, {"target", "the job's"}}; }
  SECTION("it was not, and another node has removed the source") {
    std::filesystem::remove(run.base / "source");
    expected = {{"target", "the job's"}};
  }
  SECTION("it was not, and another node has removed the source and written the target") {
    write_file(run.base / "target", "another node's file");
    std::filesystem::remove(run.base / "source");
    expected = {{"target", "the job's"}};
  }
  REQUIRE(run.finish(make_engine("threads")).complete());
  CHECK(read_tree(run.base) == expected);
}

TEST_CASE("the mover leaves it to its engine to ask the base about a dead process's rename") {
  Sandbox run;
  die_in_rename(run);
  bool engine_was_asked = false;
  const auto watch = [&](const mover::Operation& operation) {
    if (std::string_view{operation.name} == "check a dead process's change")
      engine_was_asked |= view::has_abandoned_locks(run.table);
  };
  REQUIRE(run.finish(std::make_unique<WatchedEngine>(make_engine("threads"), watch)).complete());
  CHECK(engine_was_asked);
  CHECK_FALSE(view::has_abandoned_locks(run.table));
}

}  // namespace sea::test
