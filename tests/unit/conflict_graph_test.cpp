// The planner alone, against the rules spelled out for every pair of changes.
#include "uring_flusher/schedule/conflict_graph.h"

#include <deque>
#include <random>

#include "catch.h"

namespace sea::test {
namespace {

using mover::Change;
using mover::ConflictGraph;
using schedule::Destruction;

constexpr uint32_t kRoot = 1000;

Change file_in(uint32_t directory, uint32_t serial, Nanoseconds since = 1, uint8_t megabytes = 0) {
  return {.serial = serial, .directory = directory, .megabytes = megabytes, .since = since};
}

// A job's changes, in the order in which it made them.
std::vector<Change> random_changes(std::mt19937_64& random) {
  std::vector<Change> changes;
  std::vector<uint32_t> directories{kRoot, kRoot + 1};
  uint32_t emptied = kRoot + 100;  // the job removes what is in it, and then it
  for (uint32_t serial = 1; serial <= 80; ++serial) {
    Change change = file_in(directories[random() % directories.size()], serial, serial, random() % 9 == 0 ? 50 : 0);
    const uint64_t choice = random() % 10;
    if (choice == 0) {
      change.type = Change::Type::directory;
      directories.push_back(serial);
    } else if (choice == 1) {
      change.directory = kRoot;
      change.pending = schedule::Pending::replacing;
      change.destruction = Destruction::replacement;
    } else if (choice < 5) {
      change.type = Change::Type::removal;
      change.destruction = random() % 2 == 0 ? Destruction::removal : Destruction::cleanup;
      if (choice == 2) change.serial = emptied++;
      change.directory = emptied;
    }
    if (change.destruction != Destruction::none) change.given_up_at = serial;
    changes.push_back(change);
  }
  return changes;
}

bool conflicts(const Change& first, const Change& second, Nanoseconds floor) {
  if (first.type == Change::Type::removal)
    return second.type == Change::Type::removal && first.directory == second.serial;
  if (first.type == Change::Type::directory && second.directory == first.serial) return true;
  const bool is_earlier = first.since <= second.given_up_at ||
                          (first.since <= floor && schedule::follows_deleted_files(second.destruction));
  return is_earlier && schedule::must_precede(first.pending, second.destruction);
}

std::vector<Change> take_all(ConflictGraph& graph, Nanoseconds floor = 0) {
  for (const Destruction kind : mover::ChangeOrder::kDestructions) {
    for (const Change& change : graph.take_cleared(kind, floor)) graph.admit(change);
  }
  std::vector<Change> taken;
  while (const std::optional<Change> change = graph.take()) taken.push_back(*change);
  return taken;
}

}  // namespace

TEST_CASE("a queue gives back each change as it was, with or without times") {
  const auto fields = [](const Change& each) {
    return std::tuple{each.serial,      each.cell,      each.directory, each.type,       each.pending,
                      each.destruction, each.megabytes, each.since,     each.given_up_at};
  };
  std::mt19937_64 random{5};
  mover::ChangeQueue queue;
  std::deque<Change> expected;
  for (Change change : random_changes(random)) {
    change.directory = 7;
    change.cell = ~change.serial;
    if (random() % 2 == 0) change.since = 0;
    queue.push(change);
    for (expected.push_back(change); !expected.empty() && random() % 3 == 0; expected.pop_front())
      REQUIRE((fields(queue.pop()) == fields(expected.front())));
  }
  for (const Change& change : expected) REQUIRE((fields(queue.pop()) == fields(change)));
  CHECK(queue.empty());
}

TEST_CASE("a change starts exactly when all that it conflicts with has been done") {
  const uint64_t seed = GENERATE(range(0, 40));
  CAPTURE(seed);
  std::mt19937_64 random{seed};
  const std::vector<Change> changes = random_changes(random);
  const Nanoseconds floor = seed % 2 == 0 ? 0 : static_cast<Nanoseconds>(random() % 80);
  ConflictGraph graph;
  for (const Change& change : changes) graph.add(change, true);

  std::vector<Change> under_way;
  std::set<uint32_t> started;
  for (std::set<uint32_t> done; done.size() < changes.size();) {
    for (const Change& change : take_all(graph, floor)) {
      under_way.push_back(change);
      REQUIRE(started.insert(change.serial).second);
    }
    std::set<uint32_t> free;
    for (const Change& change : changes) {
      const auto holds_it_up = [&](const Change& other) {
        return conflicts(other, change, floor) && !done.contains(other.serial);
      };
      if (std::ranges::none_of(changes, holds_it_up)) free.insert(change.serial);
    }
    REQUIRE(started == free);
    REQUIRE_FALSE(under_way.empty());
    std::swap(under_way[random() % under_way.size()], under_way.back());
    graph.done(under_way.back());
    done.insert(under_way.back().serial);
    under_way.pop_back();
  }
  CHECK(graph.held_back().empty());
}

TEST_CASE("what must follow a change that failed is held back, and nothing else") {
  ConflictGraph graph;
  graph.add(file_in(kRoot, 1, 20), true);
  for (const uint32_t time : {10U, 30U}) {
    graph.add({.serial = time,
               .directory = kRoot,
               .type = Change::Type::removal,
               .destruction = Destruction::removal,
               .given_up_at = time});
  }
  const std::vector<Change> taken = take_all(graph);
  REQUIRE(taken.size() == 2);
  for (const Change& change : taken) graph.done(change, change.serial != 1);
  CHECK(take_all(graph).empty());
  REQUIRE(graph.held_back().size() == 1);
  CHECK(graph.held_back()[0].serial == 30);
}

TEST_CASE("directories, and the large files in one, share what is under way, and the longest goes first") {
  ConflictGraph graph;
  uint32_t serial = 0;
  for (int count = 0; count < 50; ++count) graph.add(file_in(kRoot, ++serial, 1, 100));
  for (int count = 0; count < 3; ++count) graph.add(file_in(kRoot, ++serial));
  for (int count = 0; count < 5; ++count) graph.add(file_in(kRoot + 1, ++serial));
  std::vector<uint32_t> first;
  while (first.size() < 6) first.push_back(graph.take().value_or(Change{}).serial);
  CHECK(first == std::vector<uint32_t>{1, 54, 51, 2, 55, 52});
}

}  // namespace sea::test
