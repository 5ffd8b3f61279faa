#include <random>

#include "catch.h"
#include "policies/lint/review.h"
#include "policies/rules/editing.h"
#include "policies/simulator/run_model.h"
#include "policies/simulator/tuning.h"
#include "trace/policy_input/workload.h"
#include "view/resolve/metadata_cache.h"

namespace sea::test {
namespace {

using namespace trace;
using simulator::Outcome;
using Words = std::vector<std::string>;

static_assert(simulator::kListingsTrustedFor == view::kTrustFor);

constexpr int64_t kMiB = 1 << 20;
constexpr simulator::BaseSpeed kSpeed{2 * kMillisecond, 100 * kMiB};

std::string rule(const std::string& pattern, const std::string& rest = "action = 'flush'") {
  const bool is_regex = pattern.starts_with('~');
  return std::string{"[[rule]]\n"} + (is_regex ? "regex = '" : "glob = '") + pattern.substr(is_regex ? 1 : 0) + "'\n" +
         rest + "\n";
}

// The kinds of remark on the last of these rules. "~" starts a regular expression.
std::string verdict_on(const Words& patterns, const policy::Evidence& job = {}) {
  std::string text;
  for (const std::string& pattern : patterns) text += rule(pattern);
  const policy::Policy parsed = policy::parse(text, "p");
  std::string kinds;
  for (const policy::Remark& remark : policy::review(parsed, {job})) {
    if (remark.line == parsed.rules.back().line) kinds += (kinds.empty() ? "" : " ") + remark.kind;
  }
  return kinds;
}

double seconds(Nanoseconds time) { return static_cast<double>(time) / kSecond; }
bool is_near(Nanoseconds time, double expected) { return std::abs(seconds(time) / expected - 1) < 0.05; }

// The events of a job in /base. Its methods act for `process`, at `now`.
class Job {
 public:
  Nanoseconds now = 0;
  Nanoseconds call_time = 1000;
  uint32_t process = 1;
  std::vector<Event> events{Beginning{0, 0, "ebpf", {"job"}, "/base", {"/base"}, 2}, Exec{0, 1, {"job"}}};

  void write(const std::string& name, int64_t size, uint32_t flags = Open::created) {
    Use use = opened(name, Open::writes | flags, 0);
    use.written = {static_cast<uint64_t>(size), 1, 0, 0, call_time};
    use.size = size;
    events.emplace_back(use);
  }
  void read(const std::string& name, int64_t size) {
    Use use = opened(name, Open::reads, size);
    use.read = {static_cast<uint64_t>(size), 1, 0, 0, call_time};
    use.ranges_read = {{0, use.size}};
    events.emplace_back(use);
  }
  void call(PathCall::Kind kind, const std::string& name, const std::string& target = "") {
    events.emplace_back(PathCall{now, call_time, process, kind, 0, "/base/" + name, "/base/" + target});
    now += call_time;
  }
  void exit(Nanoseconds cpu_time = 0, Nanoseconds cpu_wait = 0) {
    events.emplace_back(Exit{.time = now, .process = process, .user_time = cpu_time, .cpu_wait = cpu_wait});
  }

  [[nodiscard]] simulator::Workload workload() const {
    return simulator::make_workload([&](Sink sink) {
      for (const Event& event : events) sink(event);
    });
  }
  [[nodiscard]] Outcome direct() const { return simulator::Simulator{workload(), {}, kSpeed}.without_sea(); }
  [[nodiscard]] Outcome under(const std::string& text, std::vector<int64_t> tiers = {1024 * kMiB}) const {
    const policy::Policy parsed = policy::parse(text, "p");
    return simulator::Simulator{workload(), policy::compile(parsed, {}), kSpeed}.with_sea(
        simulator::Settings::of(parsed, std::move(tiers)));
  }
  [[nodiscard]] simulator::Tuning tuned(const std::string& text) const {
    const policy::Policy parsed = policy::parse(text, "p");
    return simulator::tune({workload(), policy::compile(parsed, {}), kSpeed},
                           simulator::Settings::of(parsed, {1024 * kMiB}));
  }

 private:
  Use opened(const std::string& name, uint32_t flags, uint64_t size) {
    const Inode inode{1, events.size()};
    events.emplace_back(Open{now, call_time, process, inode, flags, size, "/base/" + name});
    now += 2 * call_time;
    return {.first_time = now - call_time, .last_time = now, .process = process, .inode = inode, .size = size};
  }
};

Job writing(int files, int64_t size, Nanoseconds pause = 0, int directories = 1) {
  Job job;
  for (int index = 0; index < files; ++index, job.now += pause)
    job.write(std::to_string(index % directories) + "/" + std::to_string(index), size);
  job.exit();
  return job;
}

Job reading(int files, int64_t size, Nanoseconds pause) {
  Job job;
  for (int index = 0; index < files; ++index) {
    job.now += pause;
    job.read("raw/" + std::to_string(1000 + index), size);
  }
  job.exit();
  return job;
}

TEST_CASE("a rule is called shadowed exactly when no path reaches it") {
  for (const Words& rules : std::vector<Words>{{"work/**", "work/*.tmp"},
                                               {"**", "~.*"},
                                               {"*", "*/**", "**/*.nii"},
                                               {"a[0-4]", "a[5-9]", "~a[[:digit:]]"},
                                               {"**/*.{nii,json}", "~^out/[^/]+\\.nii$"},
                                               {"run-?", "run-é"}}) {
    CAPTURE(rules);
    CHECK(verdict_on(rules) == "shadowed");
  }
  for (const Words& rules : std::vector<Words>{{"work/*.tmp", "work/**"},
                                               {"work/**", "work"},
                                               {"*.tmp", "**/*.tmp"},
                                               {"a[0-4]", "a[6-9]", "~a[[:digit:]]"},
                                               {"~[ -~]+", "*"},
                                               {"[!.]*", "*"}}) {
    CAPTURE(rules);
    CHECK(verdict_on(rules).empty());
  }
  CHECK(verdict_on({"~a/{2}b"}) == "impossible");
  CHECK(verdict_on({"work/*/**", "work/${UNSET}/log"}) == "unset_variable shadowed");
  CHECK(verdict_on({"work/${ONE}/**", "work/${TWO}/**"}) == "unset_variable");
  CHECK(verdict_on({"work/${ONE}/**", "work/${ONE}/log"}) == "unset_variable shadowed");
}

TEST_CASE("shadowing agrees with the matcher on random rules") {
  const Words pieces{"a", "b", "/", ".", "a*", "[^/]", "(a|b/)", "b?"};
  Words paths{""};
  for (size_t index = 0; paths[index].size() < 6; ++index) {
    for (const char* letter : {"a", "b", "c", "/"}) paths.push_back(paths[index] + letter);
  }
  std::erase_if(paths, [](const std::string& path) { return ("/" + path + "/").find("//") != std::string::npos; });
  std::mt19937 random{1};
  int shadowed = 0;
  for (int round = 0; round < 150; ++round) {
    Words patterns(3, "~a");
    for (std::string& pattern : patterns) pattern += pieces[random() % 8] + "[ab]" + pieces[random() % 8];
    const auto program =
        policy::compile(policy::parse(rule(patterns[0]) + rule(patterns[1]) + rule(patterns[2]), "p"), {});
    const bool is_reached =
        std::ranges::any_of(paths, [&](const std::string& path) { return decision_for(program, path).rule == 2; });
    CAPTURE(patterns);
    CHECK(verdict_on(patterns).empty() == is_reached);
    shadowed += is_reached ? 0 : 1;
  }
  CHECK(shadowed > 10);
}

TEST_CASE("rules that are too intricate to compare are tried on the trace") {
  const Words rules{"~[ab]*a[ab]{40}", "~[ab]*a[ab]{40}"};
  CHECK(verdict_on(rules) == "undecided");
  CHECK(verdict_on(rules, {.is_traced = true, .paths = {std::string(50, 'a')}}) == "shadowed_in_trace");
  CHECK(verdict_on(rules, {.is_traced = true, .paths = {"c"}}) == "unmatched");
}

TEST_CASE("a setting is changed however the file writes it, and nothing else is") {
  const auto edited = [](const std::string& text) {
    return policy::with_delay(policy::parse(text, "p"), kSecond).text;
  };
  const std::string rules = "# why\n" + rule("delay = 3");
  CHECK(edited("[flush] # delay = '9s'\n'delay'='5s' # mine\n") == "[flush] # delay = '9s'\n'delay'=\"1s\" # mine\n");
  CHECK(edited("[ flush ]\ndelay = 0") == "[ flush ]\ndelay = \"1s\"\n");
  CHECK(edited("[flush]\n" + rules) == "[flush]\ndelay = \"1s\"\n" + rules);
  CHECK(edited("flush.checkpoint = '9s'\n") == "flush.delay = \"1s\"\nflush.checkpoint = '9s'\n");
  CHECK(edited("flush = { checkpoint = '9s' }\n") == "flush = { delay = \"1s\", checkpoint = '9s' }\n");
  CHECK(edited("flush = {}\n") == "flush = { delay = \"1s\" }\n");
  CHECK(edited("version = 1\n\n" + rules) == "version = 1\n\n[flush]\ndelay = \"1s\"\n\n" + rules);
  CHECK(edited("") == "\n\n[flush]\ndelay = \"1s\"\n");
  CHECK(policy::with_prefetch_budget(policy::parse(rule("a", "prefetch = true"), "p"), 96 * kMiB).text ==
        "[prefetch]\nbudget = \"96M\"\n\n" + rule("a", "prefetch = true"));
}

TEST_CASE("the traced base's speed and other users' load leave no mark, but sleeping does") {
  Job slow;
  slow.call_time = 100 * kMillisecond;
  slow.read("input", 4096);
  slow.now += 6 * kSecond;
  slow.exit(kSecond, 3 * kSecond);
  CHECK(is_near(slow.direct().time, 3));
}

TEST_CASE("children share the cores, and their parent waits for them") {
  Job job;
  for (uint32_t child = 2; child < 6; ++child) job.events.emplace_back(Fork{0, child, 1});
  job.now = 7 * kSecond;
  for (job.process = 2; job.process < 6; ++job.process) job.exit(kSecond, 6 * kSecond);
  job.process = 1;
  job.now += kSecond;
  job.exit(kSecond);
  CHECK(is_near(job.direct().time, 3));
}

TEST_CASE("a reader waits for its file's writer, and reads it from the page cache") {
  Job job;
  job.write("shared", 100 * kMiB);
  job.process = 2;
  job.now += 1;
  job.read("shared", 100 * kMiB);
  job.now += kSecond;
  job.exit(kSecond);
  CHECK(is_near(job.direct().time, 2));
  CHECK(job.direct().bytes_read == 0);
}

TEST_CASE("each action decides whether and when a file travels") {
  const Job job = writing(4, 50 * kMiB, 10 * kSecond);
  CHECK(is_near(job.direct().time, 42));
  CHECK(is_near(job.under("").time, 40));
  CHECK(job.under("").peaks[0] == 200 * kMiB);
  CHECK(job.under(rule("**", "action = 'move'")).peaks[0] == 50 * kMiB);
  const Outcome deferred = job.under(rule("**", "action = 'defer'"));
  CHECK(is_near(deferred.time - deferred.job_time, 2));
  CHECK(job.under(rule("**", "action = 'scratch'")).bytes_written == 0);
  const Outcome direct = job.under(rule("**", "action = 'direct'"));
  CHECK((direct.peaks[0] == 0 && direct.bytes_written == 200 * kMiB));
}

TEST_CASE("the action follows a file's name, and what the base had is never scratch") {
  Job job;
  job.call(PathCall::make_directory, "work");
  job.write("work/kept", kMiB);
  job.call(PathCall::rename, "work", "out");
  job.write("old", 2 * kMiB, Open::truncates);
  job.write("new", 4 * kMiB);
  CHECK(job.under(rule("{work/**,old,new}", "action = 'scratch'")).bytes_written == 3 * kMiB);
}

TEST_CASE("a file that is deleted within the delay never travels") {
  Job job;
  job.write("temporary", kMiB);
  job.now += 3 * kSecond;
  job.call(PathCall::remove, "temporary");
  CHECK(job.under("").bytes_written == 0);
  CHECK(job.under("flush.delay = '1s'").bytes_written == kMiB);
}

// Writes a file, and deletes it three seconds later.
Job with_temporary(int64_t size, bool reads_it) {
  Job job;
  job.write("temporary", size);
  if (reads_it) job.read("temporary", size);
  job.now += 3 * kSecond;
  job.call(PathCall::remove, "temporary");
  return job;
}

TEST_CASE("a large file is flushed early, unless the job reads it back or the policy gives a delay") {
  CHECK(with_temporary(8 * kMiB, false).under("").bytes_written == 8 * kMiB);
  CHECK(with_temporary(7 * kMiB, false).under("").bytes_written == 0);
  CHECK(with_temporary(8 * kMiB, true).under("").bytes_written == 0);
  CHECK(with_temporary(8 * kMiB, false).under("flush.delay = '5s'").bytes_written == 0);
  const Job job = writing(1, 100 * kMiB, 3 * kSecond);
  CHECK(is_near(job.under("").time, 3));
  CHECK(is_near(job.under("flush.delay = '5s'").time, 4.05));
}

TEST_CASE("tuning knows that writing a delay turns off the early flush") {
  const Job job = writing(10, 50 * kMiB, kSecond);
  const simulator::Trial after = job.tuned("").after;
  const std::string delay = "flush.delay = '" + policy::written_duration(after.settings.flush.delay) + "'";
  CHECK(job.under(after.settings.flush.delay_is_given ? delay : "").time == after.outcome.time);
}

TEST_CASE("the limits slow the mover, and not the job's own calls") {
  const std::string slow = "limits.bandwidth = '10M'\n";
  CHECK(is_near(writing(1, 100 * kMiB).under(slow).time, 10));
  CHECK(is_near(writing(400, kMiB / 4, 0, 40).under(slow).time, 10));
  CHECK(is_near(writing(1, 900 * kMiB).under("limits.bandwidth = '90M'").time, 10));
  CHECK(writing(1, 100 * kMiB).under("limits.bandwidth = '10G'").time == writing(1, 100 * kMiB).under("").time);
  CHECK(is_near(writing(1, 100 * kMiB).under(slow + rule("**", "action = 'direct'")).time, 1.05));
  // Create, write, set the times, sync, close and rename.
  CHECK(is_near(writing(100, 100).under("limits.requests = 60").time, 10));
}

TEST_CASE("under a cap less is prefetched, and the job does not wait for it") {
  const Job job = reading(20, 10 * kMiB, 200 * kMillisecond);
  const Outcome capped = job.under("limits.bandwidth = '1M'\n" + rule("raw/**", "prefetch = true"));
  CHECK(is_near(capped.time, seconds(job.direct().time)));
  CHECK(capped.bytes_read == 200 * kMiB);
}

TEST_CASE("an input leaves the base only after what the job wrote earlier") {
  const auto final_flush = [](const std::string& rules) {
    Job job;
    for (int index = 0; index < 100; ++index) job.read("in/" + std::to_string(index), 100);
    job.write("out", 100);
    for (int index = 0; index < 100; ++index) job.call(PathCall::remove, "in/" + std::to_string(index));
    job.now += 10 * kSecond;
    job.exit();
    const Outcome outcome = job.under(rules);
    return outcome.time - outcome.job_time;
  };
  CHECK(final_flush("") < 50 * kMillisecond);
  CHECK(final_flush(rule("out", "action = 'defer'")) > 400 * kMillisecond);
}

TEST_CASE("a file that stays open is checkpointed") {
  Job job;
  job.write("log", 10 * kMiB);
  std::get<Use>(job.events.back()).last_time = job.now = 100 * kSecond;
  job.exit();
  CHECK(job.under("").bytes_written > 20 * kMiB);
  CHECK(job.under("flush.checkpoint = '1h'").bytes_written == 10 * kMiB);
}

TEST_CASE("a full tier overflows to the next, and then to the base") {
  const Job job = writing(100, kMiB);
  const std::string scratch = rule("**", "action = 'scratch'");
  const Outcome two = job.under(scratch, {20 * kMiB, 200 * kMiB});
  CHECK(two.peaks == std::vector<int64_t>{20 * kMiB, 80 * kMiB});
  CHECK(two.bytes_written == 0);
  const Outcome one = job.under(scratch, {20 * kMiB});
  CHECK(one.peaks[0] == 20 * kMiB);
  CHECK(one.bytes_spilled >= 80 * kMiB);
  CHECK(seconds(one.job_time) > 0.8);
  CHECK(writing(1, 100 * kMiB).under(scratch, {20 * kMiB}).bytes_written == 100 * kMiB);
}

TEST_CASE("files are flushed side by side only in different directories") {
  CHECK(writing(640, 100, 0, 1).under("").time > 10 * writing(640, 100, 0, 64).under("").time);
}

TEST_CASE("prefetching hides inputs behind the job's own time, within its budget") {
  const Job job = reading(20, 10 * kMiB, 200 * kMillisecond);
  const std::string by_rule = rule("raw/**", "prefetch = true");
  CHECK(seconds(job.under("prefetch.automatic = false").time) > 6);
  CHECK(is_near(job.under(by_rule).time, 4));
  CHECK(job.under("").bytes_prefetched >= 20 * kMiB);
  CHECK(job.under("prefetch.budget = '25M'\n" + rule("raw/**", "prefetch = true\naction = 'move'")).peaks[0] <
        job.under(by_rule).peaks[0]);
  CHECK(job.under("prefetch.budget = '1M'\n" + by_rule).bytes_prefetched == 0);
}

TEST_CASE("tuning changes a setting only for a clear gain") {
  const simulator::Tuning streaming = writing(10, 50 * kMiB, kSecond).tuned("flush.delay = '5s'");
  CHECK(streaming.after.settings.flush.delay <= 250 * kMillisecond);
  CHECK(streaming.after.outcome.time < streaming.before.outcome.time - kSecond);
  CHECK(writing(10, 100, 20 * kSecond).tuned("").after.settings.flush.delay == 5 * kSecond);
  const std::string starved = "prefetch.budget = '1M'\n" + rule("raw/**", "prefetch = true");
  CHECK(reading(20, 10 * kMiB, 200 * kMillisecond).tuned(starved).after.settings.prefetch_budget > 10 * kMiB);
}

TEST_CASE("any run of events is replayed to its end") {
  std::mt19937_64 random{2};
  const Words names{"a", "b", "a/a", "a/b", "b/a", "a/a/a", ""};
  const auto name = [&] { return names[random() % names.size()]; };
  for (int round = 0; round < 300; ++round) {
    Job job;
    for (int step = 0; step < 60; ++step) {
      job.process = static_cast<uint32_t>(1 + random() % 3);
      job.now = static_cast<Nanoseconds>(random() % (20 * kSecond));
      const auto size = static_cast<int64_t>(random() % (8 * kMiB));
      const uint64_t choice = random() % 10;
      if (choice < 3) job.write(name(), size, static_cast<uint32_t>(random() % 128));
      if (choice == 3 || choice == 4) job.read(name(), size);
      if (choice == 5) job.events.emplace_back(Fork{job.now, job.process, static_cast<uint32_t>(1 + random() % 3)});
      if (choice > 5) job.call(static_cast<PathCall::Kind>(random() % 10), name(), name());
    }
    const std::string limits = round % 2 == 0 ? "" : "limits = { bandwidth = '1M', requests = 20 }\n";
    const Outcome outcome = job.under(limits + rule("a/**", "action = 'defer'\nprefetch = true"), {4 * kMiB, 8 * kMiB});
    CAPTURE(round);
    REQUIRE(outcome.job_time > 0);
    REQUIRE(outcome.time >= outcome.job_time);
    REQUIRE(job.direct().time > 0);
  }
}

}  // namespace
}  // namespace sea::test
