#include "uring_flusher/prefetch/remembered_fetches.h"

namespace sea::mover {
namespace {

constexpr size_t kMissesAllowed = 3;  // the script itself, and a settings file or two
constexpr size_t kFewestAhead = 4;
// What is queued cannot be held back any more. This is enough to spread the fetches over directories.
constexpr size_t kShortQueue = 192;
// The job's pace is measured over this long, and unknown for the first part of it.
constexpr Nanoseconds kPaceWindow = kSecond / 4;
constexpr Nanoseconds kPaceUnknownFor = kPaceWindow / 4;
// A job that takes its files in another order than by name is served only by fetching many.
constexpr size_t kAheadForEachOvertaking = 256;

}  // namespace

void RememberedFetches::forget_old_hits(Nanoseconds now) {
  while (!recent_hits_.empty() && recent_hits_.front() < now - kPaceWindow) recent_hits_.pop_front();
}

bool RememberedFetches::has_room(Nanoseconds now) {
  if (misses_in_a_row_ > kMissesAllowed && misses_ > hits_) return false;
  if (hits_ == 0 || now < first_hit_ + kPaceUnknownFor) return true;
  forget_old_hits(now);
  return unopened_.size() <
         kFewestAhead + recent_hits_.size() * (kSecond / kPaceWindow) + overtaken_ * kAheadForEachOvertaking;
}

std::vector<FetchRequest> RememberedFetches::release(size_t queued, Nanoseconds now) {
  std::vector<FetchRequest> released;
  const size_t longest_queue = kShortQueue + overtaken_ * kAheadForEachOvertaking;
  for (; !held_.empty() && queued + released.size() < longest_queue && has_room(now); held_.pop_front()) {
    released.push_back(held_.front());
    unopened_.insert(held_.front().entry.serial);
    fetched_.insert(held_.front().entry.serial);
  }
  return released;
}

void RememberedFetches::note_input(Handle<Entry> entry, bool matches_a_rule, Nanoseconds now) {
  misses_in_a_row_ = matches_a_rule ? 0 : misses_in_a_row_ + 1;
  if (!matches_a_rule) return static_cast<void>(++misses_);
  if (hits_++ == 0) first_hit_ = now;
  forget_old_hits(now);
  recent_hits_.push_back(now);
  unopened_.erase(entry.serial);
  overtaken_ += held_.empty() || fetched_.contains(entry.serial) ? 0 : 1;
}

}  // namespace sea::mover
