// How the protocol's tasks wait for each other. They run on one thread, and know no clock.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "support/task.h"

namespace sea::peers {

class Scheduler {
 public:
  Scheduler() = default;
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  virtual ~Scheduler() = default;

  // Each takes effect later, once the caller has suspended.
  virtual void spawn(Task<> task) = 0;
  virtual void post(std::coroutine_handle<> waiter) = 0;
};

// As with a condition variable, whoever wakes must look again.
class Condition {
 public:
  struct Waiting : std::suspend_always {
    Condition* condition;
    void await_suspend(std::coroutine_handle<> waiter) const { condition->waiters_.push_back(waiter); }
  };

  explicit Condition(Scheduler& scheduler) : scheduler_{scheduler} {}
  Waiting wait() { return {{}, this}; }
  void notify() {
    for (const std::coroutine_handle<> waiter : std::exchange(waiters_, {})) scheduler_.post(waiter);
  }

 private:
  Scheduler& scheduler_;
  std::vector<std::coroutine_handle<>> waiters_;
};

// Lets one task at a time have each path, in the order in which they came.
class PathLocks {
  using Lines = std::map<std::string, std::deque<std::coroutine_handle<>>>;

 public:
  class [[nodiscard]] Lock {
   public:
    Lock(PathLocks* locks, Lines::iterator line) : locks_{locks}, line_{line} {}
    Lock(Lock&& other) noexcept : locks_{std::exchange(other.locks_, nullptr)}, line_{other.line_} {}
    ~Lock() {
      if (locks_ != nullptr) locks_->leave(line_);
    }

   private:
    PathLocks* locks_;
    Lines::iterator line_;
  };
  struct Entering {
    PathLocks* locks;
    Lines::iterator line;
    bool is_free;
    [[nodiscard]] bool await_ready() const { return is_free; }
    void await_suspend(std::coroutine_handle<> waiter) const { line->second.push_back(waiter); }
    Lock await_resume() const { return {locks, line}; }
  };

  explicit PathLocks(Scheduler& scheduler) : scheduler_{scheduler} {}
  Entering enter(const std::string& path) {
    const auto [line, is_new] = lines_.try_emplace(path);
    return {this, line, is_new};
  }

 private:
  void leave(Lines::iterator line) {
    if (line->second.empty()) return static_cast<void>(lines_.erase(line));
    scheduler_.post(line->second.front());
    line->second.pop_front();
  }

  Scheduler& scheduler_;
  Lines lines_;
};

// Runs the tasks side by side, and gives their results in order.
template <class Value>
Task<std::vector<Value>> all_of(std::vector<Task<Value>> tasks) {
  std::vector<Value> values;
  values.reserve(tasks.size());
  for (Task<Value>& task : tasks) task.start();
  for (Task<Value>& task : tasks) values.push_back(co_await task);
  co_return values;
}

}  // namespace sea::peers
