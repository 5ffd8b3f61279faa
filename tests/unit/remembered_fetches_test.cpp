#include "uring_flusher/prefetch/remembered_fetches.h"

#include "catch.h"

namespace sea::mover {
namespace {

Handle<Entry> numbered_entry(uint32_t number) { return {{number}, number}; }

std::vector<FetchRequest> release(RememberedFetches& fetches, Nanoseconds now) {
  FetchQueue empty;
  return fetches.release(empty, now);
}

// A rule's 2,000 files, of which the first 100 are under way.
RememberedFetches started_fetches() {
  RememberedFetches fetches;
  for (uint32_t number = 1; number <= 100; ++number) fetches.add({numbered_entry(number), FetchRequest::Cause::guess});
  REQUIRE(release(fetches, 0).size() == 100);
  for (uint32_t number = 101; number <= 2000; ++number)
    fetches.add({numbered_entry(number), FetchRequest::Cause::guess});
  return fetches;
}

TEST_CASE("remembered fetches wait while the job reads other files, until it reads one of theirs") {
  RememberedFetches fetches = started_fetches();
  for (uint32_t number = 3001; number <= 3004; ++number) fetches.note_input(numbered_entry(number), false, kSecond);
  CHECK(release(fetches, kSecond).empty());
  fetches.note_input(numbered_entry(1), true, kSecond);
  CHECK(release(fetches, kSecond).at(0).entry == numbered_entry(101));
}

TEST_CASE("remembered fetches are all queued at the start, and are taken back if the job wants other files") {
  RememberedFetches fetches = started_fetches();
  FetchQueue queue;
  for (FetchRequest request : fetches.release(queue, 0)) {
    request.is_remembered = true;
    queue.add(request.entry.serial / 100, request);
  }
  queue.add(0, {numbered_entry(5000), FetchRequest::Cause::rule});
  REQUIRE(queue.size() == 1901);
  for (uint32_t number = 3001; number <= 3004; ++number) fetches.note_input(numbered_entry(number), false, kSecond);
  CHECK(fetches.release(queue, kSecond).empty());
  CHECK(queue.size() == 1);
  fetches.note_input(numbered_entry(1), true, kSecond);
  CHECK(fetches.release(queue, kSecond).at(0).entry == numbered_entry(101));
}

TEST_CASE("remembered fetches keep about a second ahead of the job") {
  RememberedFetches fetches = started_fetches();
  for (uint32_t number = 1; number <= 500; ++number) {
    const Nanoseconds now = number * (kSecond / 10);
    fetches.note_input(numbered_entry(number), true, now);
    if (number > 1) release(fetches, now);
  }
  const size_t ahead = 2000 - fetches.waiting() - 500;
  CHECK((ahead >= 10 && ahead <= 20));
  CHECK(fetches.take_credit(numbered_entry(500)));
  CHECK_FALSE(fetches.take_credit(numbered_entry(500)));
}

TEST_CASE("remembered fetches go in the order of the last run, and files that it did not open come after") {
  RememberedFetches fetches;
  fetches.follow({input_fingerprint("d"), input_fingerprint("gone"), input_fingerprint("b")});
  for (const char name : {'a', 'b', 'c', 'd'})
    fetches.add({numbered_entry(name), FetchRequest::Cause::guess}, std::string_view{&name, 1});
  fetches.note_all_found();
  std::string names;
  for (const FetchRequest& request : release(fetches, 0)) names += static_cast<char>(request.entry.serial);
  CHECK(names == "dbac");
}

TEST_CASE("remembered fetches wait while the job only skims the large files that they bring") {
  RememberedFetches fetches = started_fetches();
  for (int file = 0; file < 10; ++file) fetches.note_reading(10 << 20, 1 << 20);
  CHECK(release(fetches, kSecond).empty());
  fetches.note_reading(10 << 20, 100 << 20);
  CHECK_FALSE(release(fetches, kSecond).empty());
}

TEST_CASE("remembered fetches all go if the job takes its files in another order") {
  RememberedFetches fetches = started_fetches();
  for (uint32_t number = 2000; number > 1990; --number) fetches.note_input(numbered_entry(number), true, kSecond);
  CHECK(release(fetches, 2 * kSecond).size() == 1900);
}

}  // namespace
}  // namespace sea::mover
