// Runs the mover's tasks on one thread, and is what they wait on: operations, time and descriptors.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "policies/schedule/concurrency_limiter.h"
#include "policies/schedule/flush_timing.h"
#include "support/backoff.h"
#include "support/function_ref.h"
#include "support/sys.h"
#include "support/task.h"
#include "uring_flusher/io/admission_queue.h"
#include "uring_flusher/io/engine.h"
#include "uring_flusher/io/link_meter.h"
#include "view/resolve/fresh_status.h"

namespace sea::mover {

using schedule::kNever;

class Loop {
 public:
  using Timers = std::multimap<Nanoseconds, std::coroutine_handle<>>;

  // Awaiting one gives the operation's result.
  struct Io : std::suspend_always {
    Loop* loop;
    Operation operation;
    void await_suspend(std::coroutine_handle<> waiter) { loop->submit(operation, waiter); }
    long await_resume() const { return operation.result; }
  };
  template <class Function>
  struct Call : Io {
    Function function;
    void await_suspend(std::coroutine_handle<> waiter) {
      operation.context = &function;
      operation.function = [](void* target) -> long { return (*static_cast<Function*>(target))(); };
      Io::await_suspend(waiter);
    }
  };
  struct Sleep : std::suspend_always {
    Loop* loop;
    Nanoseconds until;
    void await_suspend(std::coroutine_handle<> waiter) const { loop->timers_.emplace(until, waiter); }
  };
  struct Readable : std::suspend_always {
    Loop* loop;
    int fd;
    void await_suspend(std::coroutine_handle<> waiter) const { loop->readers_.emplace_back(fd, waiter); }
  };

  explicit Loop(std::unique_ptr<Engine> engine) : engine_{std::move(engine)} {}
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  ~Loop() { abandon_tasks(); }

  using Kind = Operation::Kind;
  Io open(At at, int flags, mode_t mode = 0) {
    return {{}, this, {Kind::open, "open", at, {}, flags | O_CLOEXEC, mode}};
  }
  Io close(int fd) { return {{}, this, {Kind::close, "close", {fd}}}; }
  Io read(int fd, char* out, uint32_t size, uint64_t offset, bool is_local) {
    return {{}, this, {Kind::read, "read", {fd}, {}, 0, 0, out, size, offset, is_local}};
  }
  Io write(int fd, char* data, uint32_t size, uint64_t offset, bool is_local) {
    return {{}, this, {Kind::write, "write", {fd}, {}, 0, 0, data, size, offset, is_local}};
  }
  Io sync(int fd) { return {{}, this, {.kind = Kind::sync, .name = "sync", .at = {fd}, .is_probe = true}}; }
  Io rename(At from, At to) { return {{}, this, {Kind::rename, "rename", from, to}}; }
  Io link(At from, At to) { return {{}, this, {Kind::link, "link", from, to}}; }
  Io unlink(At at, int flags = 0) { return {{}, this, {Kind::unlink, "remove", at, {}, flags}}; }
  Io mkdir(At at, mode_t mode) { return {{}, this, {Kind::mkdir, "mkdir", at, {}, 0, mode}}; }
  // Runs `function` on another thread, where it may block but must not touch the table. Capture by reference.
  template <class Function>
  Call<Function> call(const char* name, Function function) {
    return {{{}, this, {Kind::call, name}}, function};
  }
  // The same for work that does not touch the base, and so need not wait its turn.
  template <class Function>
  Call<Function> call_locally(const char* name, Function function) {
    return {{{}, this, {.kind = Kind::call, .name = name, .is_local = true}}, function};
  }
  // The same for work that always goes to the server, waits for no other, and so shows how busy the base is.
  template <class Function>
  Call<Function> probe(const char* name, Function function) {
    return {{{}, this, {.kind = Kind::call, .name = name, .is_probe = true}}, function};
  }
  // The same for opening a file and reading it if it is small, which takes about as long each time unless the base is
  // busy.
  template <class Function>
  Call<Function> fetch(Function function) {
    return {{{}, this, {.kind = Kind::call, .name = "fetch", .is_probe = true, .pays_late = true}}, function};
  }
  // Never from the client's cache.
  auto stat(At at, struct stat& status) {
    return call("stat", [at, &status] { return view::stat_afresh(at, status); });
  }

  Sleep sleep(Nanoseconds duration) { return {{}, this, sys::now() + duration}; }
  Readable readable(int fd) { return {{}, this, fd}; }

  // The task starts on the loop's next turn, and the loop owns it.
  void spawn(Task<> task) { starting_.push_back(std::move(task)); }
  void post(std::coroutine_handle<> waiter) { ready_.push_back(waiter); }
  void run_until(FunctionRef<bool()> done);
  template <class Value>
  Value run(Task<Value> task) {
    task.start();
    run_until([&] { return task.done(); });
    return task.await_resume();
  }
  // Waits for the operations in flight, then destroys every task where it stands.
  void abandon_tasks();

  schedule::ConcurrencyLimiter& limiter() { return limiter_; }
  LinkMeter& meter() { return meter_; }
  [[nodiscard]] Engine& engine() const { return *engine_; }
  [[nodiscard]] size_t in_flight() const { return in_flight_; }
  // How long operations have been waiting with none finishing.
  [[nodiscard]] Nanoseconds stalled_for() const { return in_flight_ > 0 ? sys::now() - last_progress_ : 0; }

 private:
  friend class Alarm;

  void submit(Operation& operation, std::coroutine_handle<> waiter);
  void start(Operation& operation, Nanoseconds now);
  void start_waiting(Nanoseconds now);
  bool run_ready();
  void wait(bool block);

  std::unique_ptr<Engine> engine_;
  schedule::ConcurrencyLimiter limiter_;
  LinkMeter meter_;
  AdmissionQueue waiting_{limiter_};
  std::vector<Task<>> starting_;
  std::vector<Task<>> running_;
  size_t next_sweep_ = 0;
  std::deque<std::coroutine_handle<>> ready_;
  Timers timers_;
  std::vector<std::pair<int, std::coroutine_handle<>>> readers_;
  std::vector<Operation*> finished_;
  size_t in_flight_ = 0;
  Nanoseconds last_progress_ = 0;
};

// Lets one task sleep until a time, or until another has news for it.
class Alarm {
 public:
  struct Wait {
    Alarm* alarm;
    Nanoseconds until;
    [[nodiscard]] bool await_ready() const { return alarm->rung_; }
    void await_suspend(std::coroutine_handle<> waiter) const;
    void await_resume() const { alarm->rung_ = alarm->waiting_ = false; }
  };

  explicit Alarm(Loop& loop) : loop_{loop} {}
  Wait until(Nanoseconds time) { return {this, time}; }
  void ring();

 private:
  Loop& loop_;
  Nanoseconds time_ = 0;
  std::coroutine_handle<> waiter_;
  bool waiting_ = false;
  bool rung_ = false;
};

}  // namespace sea::mover
