#include "scheduler.h"

#include <algorithm>

namespace sea::simulation {
namespace {

// Hundreds of times what a schedule needs.
constexpr uint32_t kMostSteps = 1'000'000;
constexpr Nanoseconds kLatestTime = 3600 * kSecond;
// In all. Sea rightly gives up on a mover or a base that is silent for much longer.
constexpr Nanoseconds kMostStalled = 4 * kSecond;

// As in the kernel, it holds the owner's thread id, or says that the owner died.
int& lock_word(pthread_mutex_t& mutex) { return mutex.__data.__lock; }

}  // namespace

void Scheduler::spawn(Process& process, std::function<void()> work) {
  threads_.push_back({++last_id_, &process, Fiber::make([this, work = std::move(work)] {
                        work();
                        end(*current_);
                        yield();
                      })});
}

void Scheduler::end(Thread& thread) {
  thread.ended = true;
  for (pthread_mutex_t* mutex : thread.held) {
    lock_word(*mutex) = FUTEX_OWNER_DIED;
    wake(mutex);
  }
  thread.held.clear();
}

void Scheduler::kill(const Process& process) {
  for (Thread& thread : threads_) {
    if (thread.process == &process) end(thread);
  }
}

Scheduler::Thread* Scheduler::choose() {
  threads_.remove_if([](const Thread& thread) { return thread.ended; });
  Nanoseconds soonest = kForever;
  for (const Thread& thread : threads_) soonest = std::min(soonest, thread.wakes_at);
  if (soonest > kLatestTime) return nullptr;
  // Timers fire later and later while nothing happens, or polling would take most of the test's time.
  if (soonest > now_) now_ = soonest + (++idle_jumps_ > 8 ? 50 * kMicrosecond << std::min(idle_jumps_ / 2 - 4, 11) : 0);
  Thread* chosen = nullptr;
  uint32_t ready = 0;
  for (Thread& thread : threads_) {
    if (thread.wakes_at <= now_ && random_.one_in(++ready)) chosen = &thread;
  }
  return chosen;
}

std::string Scheduler::run() {
  while (!stopped_) {
    current_ = choose();
    if (current_ == nullptr) return "hang: the run is still waiting after an hour";
    current_->fiber->resume();
  }
  return failure_;
}

void Scheduler::stop(std::string failure) {
  failure_ = std::move(failure);
  stopped_ = true;
  for (;;) yield();
}

void Scheduler::step() {
  now_ += kMicrosecond;
  if (++steps_ == kMostSteps) stop("hang: the run goes round in circles");
  if (stalled_ < kMostStalled && random_.one_in(bias_.stall_every)) {
    const Nanoseconds stall = random_.duration(bias_.longest_stall);
    stalled_ += stall;
    sleep(stall);
  } else if (random_.one_in(bias_.switch_every)) {
    yield();
  }
}

void Scheduler::wait(const void* channel, Nanoseconds timeout) {
  current_->channel = channel;
  current_->wakes_at = now_ + timeout;
  yield();
  current_->channel = nullptr;
}

void Scheduler::wake(const void* channel) {
  for (Thread& thread : threads_) {
    if (thread.channel == channel) thread.wakes_at = 0;
  }
}

int Scheduler::try_lock(pthread_mutex_t& mutex) {
  const int word = lock_word(mutex);
  if ((word & FUTEX_TID_MASK) != 0) {
    now_ += 10 * kMicrosecond;  // cuts a spin short
    return EBUSY;
  }
  lock_word(mutex) = current_->id;
  current_->held.push_back(&mutex);
  return word == 0 ? 0 : EOWNERDEAD;
}

int Scheduler::lock(pthread_mutex_t& mutex, Nanoseconds timeout) {
  for (const Nanoseconds deadline = now_ + timeout;; wait(&mutex, deadline - now_)) {
    if (const int result = try_lock(mutex); result != EBUSY) return result;
    if (now_ >= deadline) return ETIMEDOUT;
  }
}

int Scheduler::unlock(pthread_mutex_t& mutex) {
  if (std::erase(current_->held, &mutex) == 0) stop("a thread unlocked a mutex that it does not hold");
  lock_word(mutex) = 0;
  wake(&mutex);
  return 0;
}

}  // namespace sea::simulation
