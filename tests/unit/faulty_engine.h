// Stands between the mover and a real engine, and makes one chosen step go wrong.
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <random>

#include "sandbox.h"
#include "support/fd.h"
#include "uring_flusher/io/engine.h"

namespace sea::test {

// For the cases tagged [engine], which CTest runs once for each engine. Catch2 2 cannot skip a case, so where the
// kernel refuses the engine this gives the reason and ends the program with CTest's SKIP_RETURN_CODE.
inline std::string engine_under_test() {
  constexpr int kSkipped = 77;
  const char* chosen = std::getenv("SEA_TEST_ENGINE");
  std::string name = chosen != nullptr ? chosen : "threads";
  if (!make_engine(name)) std::exit(kSkipped);
  return name;
}

enum class Fault : uint8_t {
  fails,
  fails_but_happens,  // as when a reply is lost
  fails_from_then_on,
  dies_before,
  dies_after,
};

class FaultyEngine final : public mover::Engine {
 public:
  // `steps` counts operations, so that a test can tell when `chosen` is past the last.
  FaultyEngine(std::unique_ptr<Engine> real, Fault fault, int chosen, int& steps, int error = EIO)
      : real_{std::move(real)}, fault_{fault}, chosen_{chosen}, steps_{steps}, error_{error} {}

  [[nodiscard]] std::string_view name() const override { return real_->name(); }
  [[nodiscard]] int notifier() const override { return real_->notifier(); }

  void submit(mover::Operation& operation) override {
    const int step = steps_++;
    if (step != chosen_ && (step < chosen_ || fault_ != Fault::fails_from_then_on)) return real_->submit(operation);
    if (fault_ == Fault::dies_before) kill(getpid(), SIGKILL);
    victims_.push_back(&operation);
    // A close that fails has closed all the same.
    if (fault_ == Fault::dies_after || fault_ == Fault::fails_but_happens ||
        operation.kind == mover::Operation::Kind::close)
      return real_->submit(operation);
    skipped_.push_back(&operation);
    eventfd_write(notifier(), 1);
  }

  void collect(std::vector<mover::Operation*>& finished) override {
    real_->collect(finished);
    finished.insert(finished.end(), skipped_.begin(), skipped_.end());
    skipped_.clear();
    for (mover::Operation* operation : finished) {
      if (std::erase(victims_, operation) == 0) continue;
      if (fault_ == Fault::dies_after) kill(getpid(), SIGKILL);
      if (fault_ == Fault::fails_but_happens && operation->kind == mover::Operation::Kind::open)
        close(static_cast<int>(operation->result));
      operation->result = -error_;
    }
  }

 private:
  std::unique_ptr<Engine> real_;
  Fault fault_;
  int chosen_;
  int& steps_;
  int error_;
  std::vector<mover::Operation*> victims_;
  std::vector<mover::Operation*> skipped_;
};

// Does one step at a time. With a seed, the step is chosen at random from those waiting; with none, it is the oldest.
class ScheduledEngine final : public mover::Engine {
 public:
  explicit ScheduledEngine(uint64_t seed) : seed_{seed}, random_{seed} {}

  [[nodiscard]] std::string_view name() const override { return "scheduled"; }
  [[nodiscard]] int notifier() const override { return notifier_.get(); }
  void submit(mover::Operation& operation) override { waiting_.push_back(&operation); }
  void collect(std::vector<mover::Operation*>& finished) override {
    if (waiting_.empty()) return;
    const auto chosen = waiting_.begin() + static_cast<ptrdiff_t>(seed_ == 0 ? 0 : random_() % waiting_.size());
    (*chosen)->result = mover::perform(**chosen);
    finished.push_back(*chosen);
    waiting_.erase(chosen);
  }

 private:
  uint64_t seed_;
  std::mt19937_64 random_;
  Fd notifier_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::vector<mover::Operation*> waiting_;
};

// Shows each step to a test before it starts.
class WatchedEngine final : public mover::Engine {
 public:
  WatchedEngine(std::unique_ptr<Engine> real, std::function<void(const mover::Operation&)> watch)
      : real_{std::move(real)}, watch_{std::move(watch)} {}

  [[nodiscard]] std::string_view name() const override { return real_->name(); }
  [[nodiscard]] int notifier() const override { return real_->notifier(); }
  void submit(mover::Operation& operation) override {
    watch_(operation);
    real_->submit(operation);
  }
  void collect(std::vector<mover::Operation*>& finished) override { real_->collect(finished); }

 private:
  std::unique_ptr<Engine> real_;
  std::function<void(const mover::Operation&)> watch_;
};

}  // namespace sea::test
