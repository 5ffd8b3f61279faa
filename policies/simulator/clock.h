// Simulated time and cores, and the coroutines that wait on them. A run is the same every time.
#pragma once

#include <queue>
#include <vector>

#include "support/nanoseconds.h"
#include "support/task.h"

namespace sea::simulator {

class Clock {
 public:
  struct Sleeping {
    Clock* clock;
    Nanoseconds until;
    [[nodiscard]] bool await_ready() const { return clock->skip_to(until); }
    void await_suspend(std::coroutine_handle<> waiter) const { clock->wake_at(until, waiter); }
    void await_resume() const {}
  };
  struct Computing {
    Clock* clock;
    Nanoseconds work;
    double threads;
    [[nodiscard]] bool await_ready() const;
    void await_suspend(std::coroutine_handle<> waiter) const;
    void await_resume() const {}
  };

  explicit Clock(uint32_t cores) : cores_{static_cast<double>(cores)} {}

  [[nodiscard]] Nanoseconds now() const { return now_; }
  Sleeping until(Nanoseconds time) { return {this, std::min(time, kEndOfTime)}; }
  Sleeping sleep(Nanoseconds duration) { return until(now_ + std::min(duration, kEndOfTime)); }
  // Takes `work` if each thread has a core. All that compute share the cores equally.
  Computing compute(Nanoseconds work, double threads) { return {this, work, threads}; }

  void wake_at(Nanoseconds time, std::coroutine_handle<> waiter) { timers_.push({time, serial_++, waiter}); }
  // The task starts once its caller waits.
  void spawn(Task<> task);
  // Until that task has finished. Others are left where they are.
  void run(Task<> task);

  // As a duration that is safe to add to any time.
  static Nanoseconds bounded(double duration);

 private:
  static constexpr Nanoseconds kEndOfTime = Nanoseconds{1} << 61;

  struct Timer {
    Nanoseconds time;
    uint64_t serial;
    std::coroutine_handle<> waiter;
    double threads = 0;
    bool operator<(const Timer& other) const { return time != other.time ? time > other.time : serial > other.serial; }
  };

  Task<> in_turn(Task<> task);
  [[nodiscard]] double slowdown() const { return std::max(runnable_ / cores_, 1.0); }
  [[nodiscard]] Nanoseconds next_computed() const;
  void advance_to(Nanoseconds time);
  bool skip_to(Nanoseconds time);

  double cores_;
  double runnable_ = 0;
  Nanoseconds now_ = 0;
  Nanoseconds progress_ = 0;  // the work that a thread which always wanted a core would have done by now
  uint64_t serial_ = 0;
  std::priority_queue<Timer> timers_;
  std::priority_queue<Timer> computing_;  // by progress
  std::vector<Task<>> tasks_;
  size_t live_tasks_ = 0;  // at the last count
};

// Coroutines that wait to be woken, in the order in which they came.
class WaitList {
 public:
  struct Waiting {
    WaitList* list;
    bool ready = false;
    std::coroutine_handle<> waiter;
    Waiting* next = nullptr;
    [[nodiscard]] bool await_ready() const { return ready; }
    void await_suspend(std::coroutine_handle<> handle);
    void await_resume() const {}
  };

  Waiting wait(bool unless = false) { return {this, unless}; }
  // False if there was none.
  bool wake_one(Clock& clock);
  void wake_all(Clock& clock);

 private:
  Waiting* first_ = nullptr;
  Waiting* last_ = nullptr;
};

// Lets so many through at a time.
class Semaphore {
 public:
  explicit Semaphore(uint32_t width = 1) : free_{width} {}

  WaitList::Waiting acquire() {
    const bool is_open = free_ > 0;
    if (is_open) --free_;
    return waiters_.wait(is_open);
  }
  void release(Clock& clock) {
    if (!waiters_.wake_one(clock)) ++free_;
  }

 private:
  uint32_t free_;
  WaitList waiters_;
};

// Tasks that can be waited for together.
class Group {
 public:
  explicit Group(Clock& clock) : clock_{clock} {}

  void spawn(Task<> task) {
    ++running_;
    clock_.spawn(counted(std::move(task)));
  }
  WaitList::Waiting finished() { return watchers_.wait(running_ == 0); }
  [[nodiscard]] size_t running() const { return running_; }

 private:
  Task<> counted(Task<> task);

  Clock& clock_;
  size_t running_ = 0;
  WaitList watchers_;
};

}  // namespace sea::simulator
