#pragma once

#include <coroutine>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace sea {

// Lets at most so many tasks through at a time for each key, in the order in which they came.
// It wakes a task with `Scheduler::post`.
template <class Key, class Scheduler>
class BasicKeyedSemaphore {
 public:
  class [[nodiscard]] Permit {
   public:
    Permit(BasicKeyedSemaphore* semaphore, Key key) : semaphore_{semaphore}, key_{std::move(key)} {}
    Permit(Permit&& other) noexcept
        : semaphore_{std::exchange(other.semaphore_, nullptr)}, key_{std::move(other.key_)} {}
    ~Permit() {
      if (semaphore_ != nullptr) semaphore_->leave(key_);
    }

   private:
    BasicKeyedSemaphore* semaphore_;
    Key key_;
  };
  struct Entering {
    BasicKeyedSemaphore* semaphore;
    Key key;
    [[nodiscard]] bool await_ready() const { return ++semaphore->lines_[key].count <= semaphore->width_; }
    void await_suspend(std::coroutine_handle<> waiter) const { semaphore->lines_[key].waiting.push_back(waiter); }
    Permit await_resume() const { return {semaphore, key}; }
  };

  explicit BasicKeyedSemaphore(Scheduler& scheduler, size_t width = 1) : scheduler_{scheduler}, width_{width} {}
  Entering enter(Key key = {}) { return {this, std::move(key)}; }
  std::optional<Permit> try_enter(Key key = {}) {
    if (lines_[key].count >= width_) return {};
    ++lines_[key].count;
    return Permit{this, std::move(key)};
  }

 private:
  struct Line {
    size_t count = 0;  // inside and waiting
    std::vector<std::coroutine_handle<>> waiting;
  };

  void leave(const Key& key) {
    Line& line = lines_[key];
    if (!line.waiting.empty()) {
      scheduler_.post(line.waiting.front());
      line.waiting.erase(line.waiting.begin());
    }
    if (--line.count == 0) lines_.erase(key);
  }

  Scheduler& scheduler_;
  size_t width_;
  std::unordered_map<Key, Line> lines_;
};

}  // namespace sea
