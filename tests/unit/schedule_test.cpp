#include "catch.h"
#include "policies/schedule/flush_order.h"
#include "policies/schedule/flush_timing.h"
#include "policies/schedule/python_source.h"
#include "policies/schedule/read_streams.h"
#include "policies/schedule/read_window.h"
#include "policies/schedule/space_limits.h"

namespace sea::schedule {
namespace {

using Verdict = Due::Verdict;

constexpr TimingSettings kUsual{.delay = 5 * kSecond, .checkpoint = 30 * kSecond, .flushes_large_files_early = true};

TimingSettings usual_but(bool TimingSettings::*flag) {
  TimingSettings settings = kUsual;
  settings.*flag = !(settings.*flag);
  return settings;
}

TEST_CASE("a closed file is due once it has been left alone for the delay") {
  DirtyFile file{.touched_at = kSecond};
  CHECK(end_of_delay(kUsual, file) == 6 * kSecond);
  CHECK(when_due(kUsual, file, 2 * kSecond, true).next_look == 6 * kSecond);
  CHECK(when_due(kUsual, file, 6 * kSecond, true).verdict == Verdict::flush);
  file.quiet_for = kSecond;
  CHECK(when_due(kUsual, file, 6 * kSecond, true).next_look == 10 * kSecond);
}

TEST_CASE("the delay follows the priority, and who chose the rules") {
  const DirtyFile marker{.priority = FlushPriority::deferred, .size = 4096};
  const DirtyFile result{.priority = FlushPriority::deferred, .size = 8192};
  CHECK(delay_for(kUsual, {.was_synced = true}) == 0);
  CHECK(delay_for(kUsual, {.is_direct = true}) == 0);
  CHECK(end_of_delay(kUsual, marker) == kNever);
  CHECK(delay_for(usual_but(&TimingSettings::rules_are_learned), marker) == 30 * kSecond);
  CHECK(delay_for(usual_but(&TimingSettings::rules_are_learned), result) == kNever);
  CHECK(delay_for(usual_but(&TimingSettings::rules_are_remembered), result) == 5 * kSecond);
  CHECK(delay_for({.delay = 0, .rules_are_remembered = true}, result) == 0);
  CHECK(delay_for(usual_but(&TimingSettings::writes_through), result) == 0);
  CHECK(delay_for(usual_but(&TimingSettings::draining), result) == 0);
  CHECK(delay_for(usual_but(&TimingSettings::draining), {.priority = FlushPriority::scratch}) == kNever);
}

TEST_CASE("a log is sent often, unless there are many, it is long, or the policy holds it back") {
  const DirtyFile log{.has_writer = true, .is_log = true};
  const auto due = [&](auto change) {
    TimingSettings settings = kUsual;
    DirtyFile file = log;
    change(settings, file);
    return checkpoint_due(settings, file);
  };
  CHECK(checkpoint_due(kUsual, log) == 3 * kSecond);
  CHECK(checkpoint_due(kUsual, {.has_writer = true}) == 30 * kSecond);
  CHECK(due([](auto& settings, auto&) { settings.logs = 100; }) == 12 * kSecond);
  CHECK(due([](auto&, auto& file) { file.size = int64_t{10} << 30; }) == 30 * kSecond);
  CHECK(due([](auto& settings, auto&) { settings.delay = 3600 * kSecond; }) == 30 * kSecond);
  CHECK(due([](auto&, auto& file) { file.priority = FlushPriority::deferred; }) == kNever);
}

TEST_CASE("an early file skips the delay, while such files are seldom flushed in vain") {
  CHECK(delay_for(kUsual, {.is_early = true}) == 40 * kMillisecond);
  CHECK(delay_for({.delay = 0}, {.is_early = true}) == 0);
  CHECK(heeds_early_rules(0, 0));
  CHECK_FALSE(heeds_early_rules(1, 10));
  CHECK(heeds_early_rules(1, 100));
}

TEST_CASE("a large file that the history defers does not go early") {
  const DirtyFile file{.priority = FlushPriority::deferred, .size = 8 << 20};
  CHECK(when_due(usual_but(&TimingSettings::rules_are_remembered), file, kSecond, true).next_look == 5 * kSecond);
}

TEST_CASE("read-ahead grows only while the job moves on and it is faster than the job alone") {
  constexpr int64_t kMiB = 1 << 20;
  ReadWindow window;
  CHECK(window.advance(16 << 10, 0) == 0);
  CHECK(window.advance(128 << 10, kSecond) == 0);
  REQUIRE(window.advance(kMiB, 4 * kSecond) == 2 * kMiB);
  SECTION("on a link that others keep full") {
    window.note_window(2 * kMiB, kSecond / 2);
    CHECK(window.advance(3 * kMiB, 5 * kSecond) == 0);
    CHECK(window.advance(4 * kMiB, 6 * kSecond) == 16 * kMiB);
    window.note_window(16 * kMiB, kSecond);
    CHECK(window.advance(21 * kMiB, 8 * kSecond) == 32 * kMiB);
  }
  SECTION("on a link that the job fills") {
    window.note_window(2 * kMiB, 7 * kSecond);
    CHECK(window.is_useless());
    CHECK(window.advance(4 * kMiB, 12 * kSecond) == 0);
  }
}

TEST_CASE("an open file is only checkpointed, and not while other nodes may open it") {
  DirtyFile file{.has_writer = true};
  CHECK(when_due(kUsual, file, 0, true).next_look == kSoonestLook);
  CHECK(when_due(kUsual, file, 20 * kSecond, true).next_look == 21 * kSecond);
  CHECK(when_due(kUsual, file, 30 * kSecond, true).verdict == Verdict::checkpoint);
  CHECK(checkpoint_due(usual_but(&TimingSettings::draining), file) == 5 * kSecond);
  CHECK(checkpoint_due(usual_but(&TimingSettings::spans_nodes), file) == kNever);
  file.is_moving = true;
  CHECK(when_due(kUsual, file, 30 * kSecond, true).verdict == Verdict::wait);
}

TEST_CASE("a large file that nobody has read goes early, over an idle link") {
  DirtyFile file{.size = 8 << 20};
  CHECK(when_due(kUsual, file, 0, true).next_look == 500 * kMillisecond);
  CHECK(when_due(kUsual, file, kSecond, true).verdict == Verdict::flush);
  CHECK(when_due(kUsual, file, kSecond, false).next_look == 1500 * kMillisecond);
  CHECK(when_due(kUsual, file, 5 * kSecond, false).verdict == Verdict::flush);
  CHECK(when_due(usual_but(&TimingSettings::flushes_large_files_early), file, kSecond, true).next_look == 5 * kSecond);
  CHECK(when_due(kUsual, {.priority = FlushPriority::deferred, .size = 8 << 20}, kSecond, true).next_look == kNever);
  file.has_been_read = true;
  CHECK(when_due(kUsual, file, kSecond, true).next_look == 5 * kSecond);
}

TEST_CASE("the wait after a failure doubles, up to a bound") {
  CHECK(retry_delay(1) == 250 * kMillisecond);
  CHECK(retry_delay(2) == 500 * kMillisecond);
  CHECK(retry_delay(6) == 8 * kSecond);
  CHECK(retry_delay(1000) == 8 * kSecond);
}

TEST_CASE("prefetching leaves room for the job, but one file always fits its budget") {
  CHECK(prefetch_budget(800, 0) == 400);
  CHECK(prefetch_budget(800, 100) == 100);
  CHECK(prefetch_budget(800, 800) == 600);
  CHECK(fits_prefetch_budget(500, 0, 400));
  CHECK_FALSE(fits_prefetch_budget(300, 100, 400));
  CHECK_FALSE(is_nearly_full(room_wanted(0, 800), 800));
  CHECK(spill_target(0, 0) > 0);
}

using Streams = ReadStreams<int>;
struct Listed {
  std::string name;
  int entry;
};
constexpr auto kAny = [](const auto&) { return true; };

std::vector<int> fetched_by(Streams& streams) {
  std::vector<int> fetched;
  streams.spend([&](int entry) {
    fetched.push_back(entry);
    return true;
  });
  return fetched;
}

// Directories below 9 are siblings.
Streams::Advice note_read_of(Streams& streams, int directory, std::string_view name, bool was_listed = false) {
  return streams.note_read({directory, directory < 9 ? 100 : 200, name, false, was_listed}, 0);
}

TEST_CASE("a second read of one kind starts a stream, which goes on from the last name") {
  CHECK(suffix_of("IM.0001") == suffix_of("IM"));
  Streams streams;
  CHECK_FALSE(note_read_of(streams, 0, "b.nii").start);
  CHECK_FALSE(note_read_of(streams, 0, "b.json").start);
  const Streams::Advice advice = note_read_of(streams, 0, "c.nii");
  CHECK(advice.start);
  streams.fill(advice.stream, std::vector<Listed>{{"a.nii", 1}, {"d.json", 2}, {"d.nii", 3}}, kAny);
  CHECK(fetched_by(streams) == std::vector{3, 1});
}

TEST_CASE("only the job's own reading adds to the allowances") {
  Streams streams;
  streams.fill(note_read_of(streams, 0, "a").stream, std::vector<Listed>(1000, {"b", 1}), kAny);
  CHECK(fetched_by(streams).size() == 25);
  CHECK(fetched_by(streams).empty());
  streams.bytes_allowed() = 0;
  streams.note_read({0, 100, "b", true, false}, 1 << 20);
  CHECK(fetched_by(streams).size() == 3);
  CHECK(streams.bytes_allowed() == 2 * ((1 << 20) + (64 << 10)));
}

TEST_CASE("a job that moves on to a sibling directory has the next three read ahead") {
  const int next = GENERATE(2, 9);
  Streams streams;
  for (const char* name : {"a", "b", "c"}) note_read_of(streams, 1, name);
  const Streams::Advice advice = note_read_of(streams, next, "a");
  REQUIRE(advice.moved_on == (next == 2));
  if (!advice.moved_on) return;
  std::vector<Listed> listing;
  for (int entry = 1; entry < 8; ++entry) listing.push_back({std::to_string(entry), entry});
  for (const auto& stream : streams.next_directories(advice.stream, "2", listing, kAny))
    streams.fill(stream, std::vector<Listed>{{"b", stream->directory}}, kAny);
  CHECK(fetched_by(streams) == std::vector{2, 3, 4, 5});
}

TEST_CASE("names that the job passed over in one directory are not fetched in the next") {
  const std::vector<Listed> listing{{"0", 0}, {"1", 1}, {"2", 2}, {"3", 3}, {"4", 4}, {"5", 5}};
  Streams streams;
  streams.fill(note_read_of(streams, 1, "0").stream, listing, kAny);
  for (const char* name : {"2", "4"}) note_read_of(streams, 1, name);
  fetched_by(streams);
  streams.fill(note_read_of(streams, 2, "0").stream, listing, kAny);
  CHECK(fetched_by(streams) == std::vector{2, 4, 0});
}

TEST_CASE("guesses grow bold only for a job that reads many listed files out of order") {
  const auto guesses_after = [](int reads, bool was_listed) {
    Streams streams;
    streams.fill(note_read_of(streams, 0, "0").stream, std::vector<Listed>(10'000, {"1", 1}), kAny);
    size_t guesses = 0;
    for (int index = 0; index < reads; ++index) {
      note_read_of(streams, 0, std::to_string(1000 - index), was_listed);
      guesses += fetched_by(streams).size();
    }
    return guesses;
  };
  CHECK(guesses_after(50, true) < 100);
  CHECK(guesses_after(150, false) < 200);
  CHECK(guesses_after(150, true) > 1500);
}

TEST_CASE("a module's imports are found in its text, but not those that it may never make") {
  CHECK(imports_in(R"("""Use it so:
import nothing
"""
import a.b as c, d  # import e
from . import (f as g,
    h)
try:
    from ..i.j import \
        k
except ImportError:
    pass
if TYPE_CHECKING:
    import l
def m(n="(",
o=1):
    import p
from q import *)") ==
        std::vector<PythonImport>{
            {0, {"a", "b"}, {}}, {0, {"d"}, {}}, {1, {}, {"f", "h"}}, {2, {"i", "j"}, {"k"}}, {0, {"q"}, {"*"}}});
  for (const char* broken : {"from import", "from  import ", "import \\", "'''", "x = (\nimport a", "from \xff"})
    CHECK(imports_in(broken).size() <= 1);
}

TEST_CASE("a change is ranked by whether it may destroy the last of an original") {
  CHECK(destruction_of_flush(false) == Destruction::none);
  CHECK(destruction_of_flush(true) == Destruction::replacement);
  CHECK(destruction_of_removal(true, false) == Destruction::removal);
  CHECK(destruction_of_removal(true, true) == Destruction::removal);
  CHECK(destruction_of_removal(false, false) == Destruction::cleanup);
  CHECK(destruction_of_removal(false, true) == Destruction::none);
}

TEST_CASE("a change waits for the earlier files that may be what the job made of what it destroys") {
  using enum Pending;
  const auto awaited_by = [](Destruction later) {
    std::vector<Pending> awaited{timely, replacing, deferred, scratch};
    std::erase_if(awaited, [&](Pending earlier) { return !must_precede(earlier, later); });
    return awaited;
  };
  CHECK(awaited_by(Destruction::none).empty());
  CHECK(awaited_by(Destruction::replacement) == std::vector{timely, deferred});
  CHECK(awaited_by(Destruction::removal) == std::vector{timely, replacing, deferred, scratch});
  CHECK(awaited_by(Destruction::cleanup) == std::vector{timely, replacing});
  CHECK(follows_deleted_files(Destruction::replacement));
  CHECK(follows_deleted_files(Destruction::removal));
  CHECK_FALSE(follows_deleted_files(Destruction::cleanup));
  CHECK_FALSE(follows_deleted_files(Destruction::none));
}

}  // namespace
}  // namespace sea::schedule
