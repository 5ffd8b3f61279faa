#include "policies/simulator/clock.h"

#include <algorithm>
#include <cmath>

namespace sea::simulator {

Nanoseconds Clock::bounded(double duration) {
  return std::llround(std::clamp(duration, 0.0, static_cast<double>(kEndOfTime)));
}

bool Clock::Computing::await_ready() const {
  if (work <= 0) return true;
  const Nanoseconds alone = bounded(static_cast<double>(work) * std::max(threads / clock->cores_, 1.0));
  return clock->computing_.empty() && clock->skip_to(clock->sleep(alone).until);
}

void Clock::Computing::await_suspend(std::coroutine_handle<> waiter) const {
  clock->runnable_ += threads;
  clock->computing_.push({clock->progress_ + work, clock->serial_++, waiter, threads});
}

Nanoseconds Clock::next_computed() const {
  if (computing_.empty()) return INT64_MAX;
  return std::min(now_ + bounded(static_cast<double>(computing_.top().time - progress_) * slowdown()), kEndOfTime);
}

void Clock::advance_to(Nanoseconds time) {
  if (time <= now_) return;
  progress_ = computing_.empty() ? 0 : progress_ + bounded(static_cast<double>(time - now_) / slowdown());
  now_ = time;
}

// Spares the queue when nothing else would happen first.
bool Clock::skip_to(Nanoseconds time) {
  if (time > now_ && (time >= next_computed() || (!timers_.empty() && time >= timers_.top().time))) return false;
  advance_to(time);
  return true;
}

Task<> Clock::in_turn(Task<> task) {
  struct Turn : std::suspend_always {
    Clock* clock;
    void await_suspend(std::coroutine_handle<> waiter) const { clock->wake_at(clock->now_, waiter); }
  };
  co_await Turn{{}, this};
  co_await task;
  co_return {};
}

void Clock::spawn(Task<> task) {
  tasks_.push_back(in_turn(std::move(task)));
  tasks_.back().start();
}

void Clock::run(Task<> task) {
  constexpr size_t kFewTasks = 256;
  for (task.start(); !task.done() && !(timers_.empty() && computing_.empty());) {
    const Nanoseconds computed = next_computed();
    const bool is_timer = !timers_.empty() && timers_.top().time <= computed;
    std::priority_queue<Timer>& queue = is_timer ? timers_ : computing_;
    const Timer next = queue.top();
    advance_to(is_timer ? next.time : computed);
    queue.pop();
    runnable_ -= next.threads;
    next.waiter.resume();
    if (tasks_.size() < 2 * live_tasks_ + kFewTasks) continue;
    std::erase_if(tasks_, [](const Task<>& each) { return each.done(); });
    live_tasks_ = tasks_.size();
  }
}

void WaitList::Waiting::await_suspend(std::coroutine_handle<> handle) {
  waiter = handle;
  (list->first_ == nullptr ? list->first_ : list->last_->next) = this;
  list->last_ = this;
}

bool WaitList::wake_one(Clock& clock) {
  if (first_ == nullptr) return false;
  clock.wake_at(clock.now(), first_->waiter);
  first_ = first_->next;
  return true;
}

void WaitList::wake_all(Clock& clock) {
  while (wake_one(clock)) {
  }
}

Task<> Group::counted(Task<> task) {
  co_await task;
  if (--running_ == 0) watchers_.wake_all(clock_);
  co_return {};
}

}  // namespace sea::simulator
