#include "uring_flusher/prefetch/remembered_fetches.h"

#include "policies/schedule/space_limits.h"

namespace sea::mover {
namespace {

constexpr size_t kMissesAllowed = 3;  // the script itself, and a settings file or two
constexpr size_t kFewestAhead = 4;
// Enough to spread the fetches over directories: of a job that reads in order, and of one about which nothing is known.
constexpr size_t kShortQueue = 192;
constexpr size_t kLongQueue = 4096;
// The job's pace is measured over this long, and unknown for the first part of it.
constexpr Nanoseconds kPaceWindow = kSecond / 4;
constexpr Nanoseconds kPaceUnknownFor = kPaceWindow / 4;
// A job that takes its files in another order than was expected is served only by fetching many.
constexpr size_t kAheadForEachOvertaking = 256;

}  // namespace

void RememberedFetches::follow(const InputOrder& order) {
  for (const uint64_t fingerprint : order) turns_.try_emplace(fingerprint, turns_.size());
  is_order_incomplete_ = !order.empty();
}

void RememberedFetches::add(FetchRequest request, std::string_view path) {
  const auto known = turns_.find(input_fingerprint(path));
  request.turn = known != turns_.end() ? known->second : turns_.size() + added_++;
  held_.emplace(request.turn, request);
}

void RememberedFetches::forget_old_hits(Nanoseconds now) {
  while (!recent_hits_.empty() && recent_hits_.front() < now - kPaceWindow) recent_hits_.pop_front();
}

bool RememberedFetches::is_pace_unknown(Nanoseconds now) const {
  return hits_ == 0 || now < first_hit_ + kPaceUnknownFor;
}

bool RememberedFetches::has_room(Nanoseconds now) {
  if (is_skimming_ || (misses_in_a_row_ > kMissesAllowed && misses_ > hits_)) return false;
  if (is_pace_unknown(now)) return true;
  forget_old_hits(now);
  return unopened_.size() <
         kFewestAhead + recent_hits_.size() * (kSecond / kPaceWindow) + overtaken_ * kAheadForEachOvertaking;
}

bool RememberedFetches::has_next() const {
  constexpr size_t kNeededSoon = 64;
  return !held_.empty() && (!is_order_incomplete_ || held_.begin()->first < hits_ + kNeededSoon);
}

void RememberedFetches::take_back(FetchQueue& queue) {
  const std::vector<FetchRequest> requests = queue.take_all(&FetchRequest::is_remembered);
  released_ -= requests.size();
  for (const FetchRequest& request : requests) {
    held_.emplace(request.turn, request);
    unopened_.erase(request.entry.serial);
    fetched_.erase(request.entry.serial);
  }
}

std::vector<FetchRequest> RememberedFetches::release(FetchQueue& queue, Nanoseconds now) {
  const bool may_queue_many = is_pace_unknown(now) && has_room(now);
  has_queued_many_ |= may_queue_many;
  if (!has_room(now) && std::exchange(has_queued_many_, false)) take_back(queue);
  std::vector<FetchRequest> released;
  const size_t queued = queue.size();
  const size_t longest_queue = may_queue_many ? kLongQueue : kShortQueue + overtaken_ * kAheadForEachOvertaking;
  while (has_next() && queued + released.size() < longest_queue && has_room(now)) {
    const FetchRequest& request = released.emplace_back(held_.extract(held_.begin()).mapped());
    unopened_.insert(request.entry.serial);
    fetched_[request.entry.serial] = ++released_;
  }
  return released;
}

// The file that the job is opening is left out, since it has had no time to read that.
void RememberedFetches::note_reading(int64_t size, uint64_t bytes_read) {
  constexpr uint64_t kFewBytes = 16 << 20;
  is_skimming_ = large_bytes_opened_ > kFewBytes + 4 * bytes_read;
  if (size > schedule::kLargestBlindGuess) large_bytes_opened_ += size;
}

void RememberedFetches::note_input(Handle<Entry> entry, bool matches_a_rule, Nanoseconds now) {
  misses_in_a_row_ = matches_a_rule ? 0 : misses_in_a_row_ + 1;
  if (!matches_a_rule) return static_cast<void>(++misses_);
  if (hits_++ == 0) first_hit_ = now;
  forget_old_hits(now);
  recent_hits_.push_back(now);
  unopened_.erase(entry.serial);
  const auto place = fetched_.find(entry.serial);
  if (place == fetched_.end()) return static_cast<void>(overtaken_ += held_.empty() ? 0 : 1);
  overtaken_ += place->second > std::exchange(last_place_, place->second) + kShortQueue ? 1 : 0;
}

}  // namespace sea::mover
