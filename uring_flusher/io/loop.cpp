#include "uring_flusher/io/loop.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "support/signals_held.h"

namespace sea::mover {

void Loop::submit(Operation& operation, std::coroutine_handle<> waiter) {
  operation.waiter = waiter;
  const Nanoseconds now = sys::now();
  if (operation.is_local) return start(operation, now);
  waiting_.add(operation);
  start_waiting(now);
}

void Loop::start(Operation& operation, Nanoseconds now) {
  if (in_flight_++ == 0) last_progress_ = now;
  operation.started_at = now;
  engine_->submit(operation);
}

void Loop::start_waiting(Nanoseconds now) {
  while (Operation* operation = waiting_.take(now)) start(*operation, now);
}

// Gives each task that can go on one turn. False if there was none.
bool Loop::run_ready() {
  const SignalsHeld signals;  // once, or each of the turn's many transactions would make two system calls for it
  engine_->collect(finished_);
  const Nanoseconds now = sys::now();
  if (!finished_.empty()) last_progress_ = now;
  in_flight_ -= finished_.size();
  for (const Operation* operation : finished_) {
    ready_.push_back(operation->waiter);
    if (!operation->is_local) limiter_.note_finish();
    if (operation->is_probe) limiter_.note_latency(operation->name, now - operation->started_at);
  }
  finished_.clear();
  const size_t already_in_flight = in_flight_;
  start_waiting(now);
  for (auto timer = timers_.begin(); timer != timers_.end() && timer->first <= now; timer = timers_.erase(timer))
    ready_.push_back(timer->second);

  const bool any = in_flight_ > already_in_flight || !ready_.empty() || !starting_.empty();
  for (Task<>& task : std::exchange(starting_, {})) {
    task.start();
    if (!task.done()) running_.push_back(std::move(task));
  }
  for (size_t turns = ready_.size(); turns > 0; --turns) {
    const std::coroutine_handle<> waiter = ready_.front();
    ready_.pop_front();
    waiter.resume();
  }
  if (running_.size() >= next_sweep_) {
    std::erase_if(running_, [](const Task<>& task) { return task.done(); });
    next_sweep_ = 2 * running_.size() + 16;
  }
  return any;
}

void Loop::wait(bool block) {
  std::vector<pollfd> watched{{engine_->notifier(), POLLIN, 0}};
  for (const auto& reader : readers_) watched.push_back({reader.first, POLLIN, 0});
  const Nanoseconds next = std::min(timers_.empty() ? kNever : timers_.begin()->first, waiting_.next_start());
  timespec timeout = to_timespec(block ? std::max<Nanoseconds>(next - sys::now(), 0) : 0);
  if (sys::call(SYS_ppoll, watched.data(), watched.size(), block && next == kNever ? nullptr : &timeout, nullptr, 0) <=
      0)
    return;
  eventfd_t count = 0;
  if (watched[0].revents != 0) sys::call(SYS_read, engine_->notifier(), &count, sizeof count);
  for (size_t index = readers_.size(); index-- > 0;) {
    if (watched[index + 1].revents == 0) continue;
    ready_.push_back(readers_[index].second);
    readers_.erase(readers_.begin() + static_cast<ptrdiff_t>(index));
  }
}

void Loop::run_until(FunctionRef<bool()> done) {
  // A busy loop still looks at its descriptors now and then.
  for (unsigned turn = 1; !done(); ++turn) {
    const bool busy = run_ready();
    if (!busy || turn % 16 == 0) wait(!busy);
  }
}

void Loop::abandon_tasks() {
  timers_.clear();
  waiting_.clear();
  readers_.clear();
  for (; in_flight_ > 0; finished_.clear()) {
    engine_->collect(finished_);
    in_flight_ -= finished_.size();
    if (in_flight_ > 0) wait(true);
  }
  starting_.clear();
  running_.clear();
  ready_.clear();
}

void Alarm::Wait::await_suspend(std::coroutine_handle<> waiter) const {
  alarm->waiting_ = true;
  alarm->loop_.timers_.emplace(alarm->time_ = until, alarm->waiter_ = waiter);
}

void Alarm::ring() {
  rung_ = true;
  if (!std::exchange(waiting_, false)) return;
  // If its timer is gone, the task is already on its way.
  const auto [first, last] = loop_.timers_.equal_range(time_);
  const auto timer = std::find_if(first, last, [&](const auto& entry) { return entry.second == waiter_; });
  if (timer == last) return;
  loop_.timers_.erase(timer);
  loop_.post(waiter_);
}

}  // namespace sea::mover
