#pragma once

#include <set>

#include "uring_flusher/common/context.h"

namespace sea::mover {

// Tries again what the base refuses, and keeps the user informed.
class Retrier {
 public:
  explicit Retrier(Context& context) : context_{context} {}

  // `timeout` counts from the last file that reached the base.
  Task<Failure> retry(Nanoseconds timeout, FunctionRef<Task<Failure>()> attempt);
  // For a failure that will be tried again some other way.
  void note(const Failure& failure);

 private:
  [[nodiscard]] bool follows_from_loss(const Failure& failure) const;

  Context& context_;
  std::set<int> errors_shown_;
};

}  // namespace sea::mover
