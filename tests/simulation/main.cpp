// Runs schedules in child processes, a batch in each: killed threads leak their memory, and a bug may crash.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <map>
#include <new>
#include <optional>
#include <vector>

#include "schedule.h"

namespace sea::simulation {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kUsage = R"(usage: sea-simulation [OPTION]...
  --seed N        run this one schedule
  --seeds A..B    run these, both included (default: from 0, until the time is up)
  --seconds N     stop after this long (default without seeds: 10)
  --jobs N        use this many processes (default: 1)
  --failures N    stop after this many (default: 10)
  --strict        fail on the known gaps (see promises.cpp) too, which are otherwise only counted
  --verbose       print each step
  --check-replay  with --seeds: also run each alone in a new process, and fail if anything differs
)";

constexpr uint64_t kBatch = 2000;
constexpr unsigned kSecondsForOneSchedule = 60;
constexpr size_t kMostJobs = 256;
constexpr uint64_t kNoEnd = UINT64_MAX / 2;

struct Options {
  uint64_t first = 0;
  uint64_t last = kNoEnd;
  uint64_t seconds = 0;
  uint64_t jobs = 1;
  uint64_t failures = 10;
  bool verbose = false;
  bool strict = false;
  bool check_replay = false;
};

// In memory that all the processes share.
struct Progress {
  std::atomic<uint64_t> next_seed;
  std::atomic<uint64_t> schedules;
  std::atomic<uint64_t> failures;
  std::atomic<uint64_t> known_gaps;
  std::array<std::atomic<uint64_t>, kMostJobs> running;  // each job's seed
  std::atomic<uint64_t> lone_digest;
};

bool parse_number(std::string_view text, uint64_t& number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() && number < kNoEnd;
}

bool parse_value(std::string_view name, std::string_view value, Options& options) {
  const size_t dots = value.find("..");
  if (name == "--seed") return parse_number(value, options.first) && parse_number(value, options.last);
  if (name == "--seeds" && dots != std::string_view::npos)
    return parse_number(value.substr(0, dots), options.first) && parse_number(value.substr(dots + 2), options.last);
  if (name == "--seconds") return parse_number(value, options.seconds);
  if (name == "--jobs") return parse_number(value, options.jobs);
  return name == "--failures" && parse_number(value, options.failures);
}

std::optional<Options> parse(const std::vector<std::string_view>& words) {
  Options options;
  for (size_t index = 0; index < words.size(); ++index) {
    const std::string_view name = words[index];
    if (name == "--verbose") {
      options.verbose = true;
    } else if (name == "--strict") {
      options.strict = true;
    } else if (name == "--check-replay") {
      options.check_replay = true;
    } else if (++index == words.size() || !parse_value(name, words[index], options)) {
      return {};
    }
  }
  if (options.first > options.last || options.jobs == 0 || options.jobs > kMostJobs || options.failures == 0) return {};
  if (options.last == kNoEnd && options.seconds == 0) options.seconds = 10;
  return options;
}

class Runner {
 public:
  explicit Runner(const Options& options) : options_{options} { progress_.next_seed = options.first; }

  bool run() {
    if (options_.check_replay) record_lone_digests();
    std::map<pid_t, size_t> jobs;
    for (size_t job = 0; job < options_.jobs; ++job) jobs[start_batch(job)] = job;
    for (int status = 0; !jobs.empty();) {
      const size_t job = jobs.extract(wait(&status)).mapped();
      if (WIFSIGNALED(status)) report(progress_.running[job], std::string{"crash: "} + strsignal(WTERMSIG(status)));
      if (goes_on() && progress_.next_seed <= options_.last) jobs[start_batch(job)] = job;
    }
    const double seconds = std::chrono::duration<double>(Clock::now() - started_).count();
    std::printf(
        "%" PRIu64 " schedules from seed %" PRIu64 " in %.1f s, %" PRIu64 " failed, %" PRIu64 " met a known gap\n",
        progress_.schedules.load(), options_.first, seconds, progress_.failures.load(), progress_.known_gaps.load());
    return progress_.failures == 0;
  }

 private:
  [[nodiscard]] bool goes_on() const {
    return progress_.failures < options_.failures &&
           (options_.seconds == 0 || Clock::now() < started_ + std::chrono::seconds(options_.seconds));
  }

  void report(uint64_t seed, const std::string& failure) {
    ++progress_.failures;
    std::printf("seed %" PRIu64 ": %s\n", seed, failure.c_str());
    std::fflush(stdout);
  }

  static pid_t fork_or_exit() {
    const pid_t child = fork();
    if (child >= 0) return child;
    std::perror("sea-simulation: fork");
    std::exit(2);
  }

  // This process has run no schedule, so each child starts as `--seed` does.
  void record_lone_digests() {
    for (uint64_t seed = options_.first; seed <= options_.last && goes_on(); ++seed) {
      if (fork_or_exit() == 0) {
        alarm(kSecondsForOneSchedule);
        progress_.lone_digest = run_schedule(seed, options_.verbose).digest;
        _exit(0);
      }
      wait(nullptr);
      lone_digests_[seed] = progress_.lone_digest;
    }
  }

  pid_t start_batch(size_t job) {
    if (const pid_t child = fork_or_exit()) return child;
    for (uint64_t count = 0; count < kBatch && goes_on(); ++count) {
      const uint64_t seed = progress_.running[job] = progress_.next_seed++;
      if (seed > options_.last) break;
      ++progress_.schedules;
      alarm(kSecondsForOneSchedule);
      const Verdict verdict = run_schedule(seed, options_.verbose);
      if (!verdict.failure.empty()) report(seed, verdict.failure);
      if (!verdict.known_gap.empty()) ++progress_.known_gaps;
      if (!verdict.known_gap.empty() && options_.strict) report(seed, verdict.known_gap);
      if (lone_digests_.contains(seed) && lone_digests_[seed] != verdict.digest)
        report(seed, "replay: it runs differently alone");
    }
    _exit(0);
  }

  Options options_;
  Clock::time_point started_ = Clock::now();
  Progress& progress_ =
      *new (mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Progress{};
  std::map<uint64_t, uint64_t> lone_digests_;
};

}  // namespace
}  // namespace sea::simulation

int main(int count, char** arguments) {
  using namespace sea::simulation;
  const std::optional<Options> options = parse({arguments + 1, arguments + count});
  if (!options || (options->check_replay && options->last == kNoEnd)) {
    std::fputs(kUsage, stderr);
    return 2;
  }
  // Memory that went back to the kernel after each schedule would cost page faults in the next.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  if (Runner{*options}.run()) return 0;
  std::printf("To see one happen: %s --seed N --verbose\n", arguments[0]);
  return 1;
}
