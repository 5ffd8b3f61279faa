#include <sys/eventfd.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "support/fd.h"
#include "uring_flusher/io/engine.h"

namespace sea::mover {
namespace {

// The threads wait on the base and do not compute, so their number follows the depth and not the cores.
constexpr size_t kMostThreads = 128;
// Waking a thread costs about as much as an operation that is this quick, so one thread takes those in a row.
constexpr Nanoseconds kQuickOperation = kMillisecond / 20;
// ... until none has finished for this long.
constexpr std::chrono::microseconds kLongestStall{500};
// How many quick operations it takes to forget a slow one.
constexpr int kSlowMemory = 16;

class ThreadEngine final : public Engine {
 public:
  ThreadEngine() : notifier_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {}
  ~ThreadEngine() override {
    {
      const std::lock_guard lock{mutex_};
      stopping_ = true;
    }
    work_arrived_.notify_all();
    watch_needed_.notify_all();
    if (watchdog_.joinable()) watchdog_.join();
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] std::string_view name() const override { return "threads"; }
  [[nodiscard]] int notifier() const override { return notifier_.get(); }

  void submit(Operation& operation) override {
    std::unique_lock lock{mutex_};
    queue_.push_back(&operation);
    const bool shares_a_thread = is_quick() && idle_ < threads_.size() && watch();
    if (shares_a_thread || wake_one(lock)) return;
    queue_.pop_back();
    operation.result = perform(operation);
    finish(operation);
  }

  void collect(std::vector<Operation*>& finished) override {
    const std::lock_guard lock{mutex_};
    finished.insert(finished.end(), finished_.begin(), finished_.end());
    finished_.clear();
  }

 private:
  [[nodiscard]] bool is_quick() const { return slowness_ < kSlowMemory / 2; }

  // False if the user's limit on processes has been reached. Those that there are must then do.
  bool start(std::thread& thread, void (ThreadEngine::*body)()) {
    try {
      thread = std::thread{body, this};
    } catch (const std::system_error&) {
      return false;
    }
    return true;
  }

  // False if there is no thread at all. Otherwise it may have let go of the lock.
  bool wake_one(std::unique_lock<std::mutex>& lock) {
    if (idle_ == 0) {
      if (threads_.size() < kMostThreads && !start(threads_.emplace_back(), &ThreadEngine::work)) threads_.pop_back();
      return !threads_.empty();
    }
    --idle_;
    ++wake_ups_;
    lock.unlock();
    work_arrived_.notify_one();
    return true;
  }

  // Makes sure that the queue gets more threads if the one that has it blocks.
  bool watch() {
    if (!watchdog_.joinable() && !start(watchdog_, &ThreadEngine::watch_for_stalls)) return false;
    if (!std::exchange(is_watching_, true)) watch_needed_.notify_one();
    return true;
  }

  void watch_for_stalls() {
    std::unique_lock lock{mutex_};
    while (!stopping_) {
      watch_needed_.wait(lock, [this] { return stopping_ || is_watching_; });
      const uint64_t before = operations_;
      watch_needed_.wait_for(lock, kLongestStall, [this] { return stopping_; });
      if (is_quick() && operations_ != before) continue;
      is_watching_ = false;
      if (!queue_.empty()) slowness_ = kSlowMemory;
      for (size_t left = queue_.size(); left > 0 && !stopping_; --left) {
        wake_one(lock);
        if (!lock) lock.lock();
      }
    }
  }

  void finish(Operation& operation) {
    ++operations_;
    finished_.push_back(&operation);
    if (finished_.size() == 1) eventfd_write(notifier_.get(), 1);
  }

  void work() {
    std::unique_lock lock{mutex_};
    for (;;) {
      while (!queue_.empty()) {
        Operation& operation = *queue_.front();
        queue_.pop_front();
        lock.unlock();
        const Nanoseconds started = sys::now();
        operation.result = perform(operation);
        const bool was_quick = sys::now() - started < kQuickOperation;
        lock.lock();
        slowness_ = was_quick ? std::max(slowness_ - 1, 0) : std::min(slowness_ + 2, kSlowMemory);
        finish(operation);
      }
      ++idle_;
      work_arrived_.wait(lock, [this] { return stopping_ || wake_ups_ > 0; });
      if (wake_ups_ == 0) return;
      --wake_ups_;
    }
  }

  Fd notifier_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable watch_needed_;
  std::deque<Operation*> queue_;
  std::vector<Operation*> finished_;
  std::vector<std::thread> threads_;
  std::thread watchdog_;
  size_t idle_ = 0;  // and not yet told to wake
  size_t wake_ups_ = 0;
  uint64_t operations_ = 0;
  int slowness_ = kSlowMemory;
  bool is_watching_ = false;
  bool stopping_ = false;
};

}  // namespace

std::unique_ptr<Engine> make_thread_engine() { return std::make_unique<ThreadEngine>(); }

}  // namespace sea::mover
