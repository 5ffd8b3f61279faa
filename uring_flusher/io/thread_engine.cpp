#include <sys/eventfd.h>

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

class ThreadEngine final : public Engine {
 public:
  ThreadEngine() : notifier_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)} {}
  ~ThreadEngine() override {
    {
      const std::lock_guard lock{mutex_};
      stopping_ = true;
    }
    work_arrived_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] std::string_view name() const override { return "threads"; }
  [[nodiscard]] int notifier() const override { return notifier_.get(); }

  void submit(Operation& operation) override {
    std::unique_lock lock{mutex_};
    if (queue_.size() >= idle_ && threads_.size() < kMostThreads) add_thread();
    if (threads_.empty()) {
      operation.result = perform(operation);
      return finish(operation);
    }
    queue_.push_back(&operation);
    lock.unlock();
    work_arrived_.notify_one();
  }

  void collect(std::vector<Operation*>& finished) override {
    const std::lock_guard lock{mutex_};
    finished.insert(finished.end(), finished_.begin(), finished_.end());
    finished_.clear();
  }

 private:
  void add_thread() {
    try {
      threads_.emplace_back([this] { work(); });
    } catch (const std::system_error&) {
      // The user's limit on processes has been reached, and those that there are must do.
    }
  }

  void finish(Operation& operation) {
    finished_.push_back(&operation);
    if (finished_.size() == 1) eventfd_write(notifier_.get(), 1);
  }

  void work() {
    std::unique_lock lock{mutex_};
    for (;;) {
      ++idle_;
      work_arrived_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
      --idle_;
      if (queue_.empty()) return;
      Operation& operation = *queue_.front();
      queue_.pop_front();
      lock.unlock();
      operation.result = perform(operation);
      lock.lock();
      finish(operation);
    }
  }

  Fd notifier_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::deque<Operation*> queue_;
  std::vector<Operation*> finished_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace

std::unique_ptr<Engine> make_thread_engine() { return std::make_unique<ThreadEngine>(); }

}  // namespace sea::mover
