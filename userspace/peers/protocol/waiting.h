// How the protocol's tasks wait for each other. They run on one thread, and know no clock.
#pragma once

#include <string>
#include <vector>

#include "support/keyed_semaphore.h"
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

// Lets one task at a time have each path.
using PathLocks = BasicKeyedSemaphore<std::string, Scheduler>;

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
