// The mover and the simulator are coroutines on one thread. A Task starts when it is awaited, and is awaited once.
// GCC 12 miscompiles a co_await in the condition of an `if`, so give its result a name first.
#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace sea {

struct Done {};

template <class Value = Done>
class [[nodiscard]] Task {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name
    struct WakeAwaiter : std::suspend_always {
      void await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
        if (const auto waiting = self.promise().awaiter) waiting.resume();
      }
    };

    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    WakeAwaiter final_suspend() noexcept { return {}; }
    void return_value(Value result) { value = std::move(result); }
    // Nothing here throws but a failed allocation, and the table is built to outlive the process.
    void unhandled_exception() { std::terminate(); }

    Value value{};
    std::coroutine_handle<> awaiter;
  };

  Task(Task&& other) noexcept : handle_{std::exchange(other.handle_, nullptr)}, started_{other.started_} {}
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    std::swap(started_, other.started_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  // Runs it up to its first wait. It can still be awaited later.
  void start() {
    if (!std::exchange(started_, true)) handle_.resume();
  }
  [[nodiscard]] bool done() const { return handle_.done(); }

  // One that finishes without waiting never suspends its awaiter, so loops over such tasks use no stack.
  bool await_ready() {
    start();
    return done();
  }
  void await_suspend(std::coroutine_handle<> awaiter) { handle_.promise().awaiter = awaiter; }
  Value await_resume() { return std::move(handle_.promise().value); }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_{handle} {}

  std::coroutine_handle<promise_type> handle_;
  bool started_ = false;
};

}  // namespace sea
