#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "uring_flusher/io/loop.h"

namespace sea::mover {

// Lets at most so many tasks through at a time for each key, in the order in which they came.
class KeyedSemaphore {
 public:
  class [[nodiscard]] Permit {
   public:
    Permit(KeyedSemaphore* semaphore, uint32_t key) : semaphore_{semaphore}, key_{key} {}
    Permit(Permit&& other) noexcept : semaphore_{std::exchange(other.semaphore_, nullptr)}, key_{other.key_} {}
    ~Permit() {
      if (semaphore_ != nullptr) semaphore_->leave(key_);
    }

   private:
    KeyedSemaphore* semaphore_;
    uint32_t key_;
  };
  struct Entering {
    KeyedSemaphore* semaphore;
    uint32_t key;
    [[nodiscard]] bool await_ready() const { return ++semaphore->lines_[key].count <= semaphore->width_; }
    void await_suspend(std::coroutine_handle<> waiter) const { semaphore->lines_[key].waiting.push_back(waiter); }
    Permit await_resume() const { return {semaphore, key}; }
  };

  explicit KeyedSemaphore(Loop& loop, size_t width = 1) : loop_{loop}, width_{width} {}
  Entering enter(uint32_t key = 0) { return {this, key}; }
  std::optional<Permit> try_enter(uint32_t key = 0) {
    if (lines_[key].count >= width_) return {};
    ++lines_[key].count;
    return Permit{this, key};
  }

 private:
  struct Line {
    size_t count = 0;  // inside and waiting
    std::vector<std::coroutine_handle<>> waiting;
  };

  void leave(uint32_t key) {
    Line& line = lines_[key];
    if (!line.waiting.empty()) {
      loop_.post(line.waiting.front());
      line.waiting.erase(line.waiting.begin());
    }
    if (--line.count == 0) lines_.erase(key);
  }

  Loop& loop_;
  size_t width_;
  std::unordered_map<uint32_t, Line> lines_;
};

}  // namespace sea::mover
