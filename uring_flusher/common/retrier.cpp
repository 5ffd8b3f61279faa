#include "uring_flusher/common/retrier.h"

#include "support/log.h"

namespace sea::mover {
namespace {

// A full, failing or unreachable base may get better. A forbidden one is given only a moment.
bool may_pass(int error) {
  return error != EACCES && error != EPERM && error != EROFS && error != EISDIR && error != ENOTDIR &&
         error != ENAMETOOLONG && error != EFBIG && error != EINVAL && error != EOPNOTSUPP;
}

}  // namespace

bool Retrier::follows_from_loss(const Failure& failure) const {
  return failure.reason == Reason::withheld || (failure.code == ENOENT && context_.has_lost_files());
}

Task<Failure> Retrier::retry(Nanoseconds timeout, FunctionRef<Task<Failure>()> attempt) {
  constexpr Nanoseconds kBriefly = 2 * kSecond;
  const view::Report& report = context_.table.header().report;
  Nanoseconds last_success = sys::now();
  for (Backoff backoff{50 * kMillisecond, 3 * kSecond};;) {
    const uint64_t flushed = report.files_flushed;
    const Failure failure = co_await attempt();
    if (!failure || failure.reason == Reason::in_use || follows_from_loss(failure)) co_return failure;
    note(failure);
    if (report.files_flushed != flushed) last_success = sys::now();
    const Nanoseconds pause = backoff.next_pause();
    if (sys::now() + pause > last_success + (may_pass(failure.code) ? timeout : std::min(timeout, kBriefly)))
      co_return failure;
    co_await context_.loop.sleep(pause);
  }
}

void Retrier::note(const Failure& failure) {
  if (follows_from_loss(failure)) return;
  const std::string message = failure.message();
  view::Report& report = context_.table.header().report;
  ++report.errors;
  {
    const Transaction lock{context_.table};
    report.last_error[message.copy(report.last_error.data(), report.last_error.size() - 1)] = '\0';
  }
  if (errors_shown_.insert(failure.code).second)
    log::warn(message + "; the local copy is kept, and Sea will try again");
}

}  // namespace sea::mover
