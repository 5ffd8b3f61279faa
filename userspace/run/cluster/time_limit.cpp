#include "run/cluster/time_limit.h"

#include <algorithm>
#include <random>

#include "launch/node.h"
#include "support/log.h"

namespace sea::run {
namespace {

// One controller answers every job of a cluster, so a job that is over in moments never asks, and others ask seldom.
constexpr Nanoseconds kFirstQuestion = 2 * kSecond;
constexpr Nanoseconds kShortestInterval = 30 * kSecond;
constexpr Nanoseconds kUsualInterval = 300 * kSecond;
constexpr Nanoseconds kLongestInterval = 1800 * kSecond;
constexpr Nanoseconds kPatienceWithQuery = 20 * kSecond;

// Spreads the questions of an array's jobs, and of a job's nodes, which all start at once.
Nanoseconds random_pause() {
  constexpr Nanoseconds kForEachNode = 500 * kMillisecond;
  const int64_t nodes = std::clamp(std::strtoll(variable("SLURM_JOB_NUM_NODES").c_str(), nullptr, 10), 1LL, 10'000LL);
  std::minstd_rand random{static_cast<uint32_t>(sys::now())};
  return std::uniform_int_distribution<Nanoseconds>{0, nodes * kForEachNode}(random);
}

}  // namespace

void TimeLimitWatch::start(mover::Mover& mover) {
  if (end_.time() || end_.question() != nullptr) mover.loop().spawn(drain_in_time(mover));
  if (end_.question() != nullptr) mover.loop().spawn(keep_asking(mover.loop()));
}

void TimeLimitWatch::stop_asking() {
  is_asking_ = false;
  if (query_) query_->cancel();
}

// A scheduler allows half a minute at most after its warning, so the flush starts when what is local could take the
// rest of the time.
int64_t TimeLimitWatch::seconds_to_spare() const {
  constexpr int64_t kLeadSeconds = 60;
  constexpr int64_t kBytesPerSecond = 20 << 20;  // a busy base
  constexpr int64_t kFilesPerSecond = 100;
  int64_t needed = kLeadSeconds + table_.state().locals / kFilesPerSecond;
  for (const int64_t used : table_.state().used) needed += used / kBytesPerSecond;
  return end_.time().value_or(JobEnd::kNoLimit) - time(nullptr) - needed;
}

Task<> TimeLimitWatch::drain_in_time(mover::Mover& mover) {
  while (seconds_to_spare() > 0) co_await mover.loop().sleep(kSecond);
  log::info("the job's time limit is near, so files are flushed as soon as they are closed");
  mover.drain();
  stop_asking();
  co_return {};
}

Task<> TimeLimitWatch::keep_asking(mover::Loop& loop) {
  const auto usual_interval = [&] {
    return std::clamp(seconds_to_spare() / 4, kShortestInterval / kSecond, kUsualInterval / kSecond) * kSecond;
  };
  Nanoseconds interval = end_.time() ? usual_interval() : kFirstQuestion;
  for (Nanoseconds after_failure = kShortestInterval; end_.question() != nullptr;) {
    co_await loop.sleep(interval + random_pause());
    if (!is_asking_) break;
    const bool answered = co_await ask(loop);
    if (!is_asking_) break;
    if (!answered && !end_.time() && after_failure == kShortestInterval)
      log::info("the scheduler has not said when this job ends; give --time-limit for Sea to flush before then");
    if (!answered && query_ && query_->command_is_missing()) break;
    interval = answered ? usual_interval() : after_failure;
    after_failure = answered ? kShortestInterval : std::min(2 * after_failure, kLongestInterval);
  }
  co_return {};
}

// A command that cannot even be killed is waited for, so that there is never a second.
Task<bool> TimeLimitWatch::ask(mover::Loop& loop) {
  SchedulerQuery& query = query_.emplace(end_.question());
  const Nanoseconds too_late = sys::now() + kPatienceWithQuery;
  while (!query.has_ended()) {
    if (sys::now() > too_late) query.cancel();
    co_await loop.sleep(100 * kMillisecond);
  }
  // What a killed command wrote may end in the middle of a number.
  const bool answered = sys::now() <= too_late && is_asking_ && end_.hear(query.output());
  const time_t end = end_.time().value_or(JobEnd::kNoLimit);
  if (answered)
    log::debug(end == JobEnd::kNoLimit ? "the job has no time limit"
                                       : "the job has " + std::to_string(end - time(nullptr)) + " seconds left");
  co_return answered;
}

}  // namespace sea::run
