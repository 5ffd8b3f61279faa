// The changes in one directory, first in and first out. A flush may hold millions, and most have no times that matter,
// so those are kept apart.
#pragma once

#include <vector>

#include "uring_flusher/schedule/change.h"

namespace sea::mover {

class ChangeQueue {
 public:
  void push(const Change& change);
  Change pop();
  [[nodiscard]] size_t size() const { return heads_.size() - next_head_; }
  [[nodiscard]] bool empty() const { return size() == 0; }

 private:
  struct Head {
    uint32_t serial;
    uint32_t cell;
    Change::Type type : 2;
    bool has_times : 1;
    schedule::Pending pending;
    schedule::Destruction destruction;
    uint8_t megabytes;
  };
  static_assert(sizeof(Head) == 12);
  struct Times {
    Nanoseconds since = 0;
    Nanoseconds given_up_at = 0;
  };

  uint32_t directory_ = 0;
  std::vector<Head> heads_;
  std::vector<Times> times_;
  size_t next_head_ = 0;
  size_t next_times_ = 0;
};

}  // namespace sea::mover
