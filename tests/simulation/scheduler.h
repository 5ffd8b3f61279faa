// Simulated threads, their clock and their robust mutexes. One thread runs at a time, and the seed says which.
#pragma once

#include <pthread.h>

#include <list>
#include <vector>

#include "fiber.h"
#include "random.h"
#include "support/sys.h"

namespace sea::simulation {

inline constexpr Nanoseconds kMicrosecond = 1000;
inline constexpr Nanoseconds kForever = INT64_MAX / 2;

struct Process;

struct Bias {
  uint32_t switch_every = 1;  // steps, on average
  uint32_t stall_every = 0;
  Nanoseconds longest_stall = 0;
};

class Scheduler {
 public:
  struct Thread {
    int id;
    Process* process;
    Fiber::Pointer fiber;
    Nanoseconds wakes_at = 0;
    const void* channel = nullptr;
    std::vector<pthread_mutex_t*> held;
    bool ended = false;
  };

  Scheduler(Random& random, Bias bias) : random_{random}, bias_{bias} {}

  void spawn(Process& process, std::function<void()> work);
  // Ends the process's threads where they stand. The caller, if it is one of them, must then call yield().
  void kill(const Process& process);
  // Until a thread calls stop(). Returns what went wrong, or nothing.
  std::string run();
  [[noreturn]] void stop(std::string failure);

  // A place where the thread may lose the processor, for a moment or for long.
  void step();
  void yield() { current_->fiber->suspend(); }
  void sleep(Nanoseconds duration) { wait(nullptr, duration); }
  void wait(const void* channel, Nanoseconds timeout = kForever);
  void wake(const void* channel);
  // Something has happened that a thread may be polling for.
  void note_progress() { idle_jumps_ = 0; }

  // These answer as pthread's do.
  int try_lock(pthread_mutex_t& mutex);
  int lock(pthread_mutex_t& mutex, Nanoseconds timeout);
  int unlock(pthread_mutex_t& mutex);

  [[nodiscard]] Nanoseconds now() const { return now_; }
  [[nodiscard]] Thread& thread() const { return *current_; }

 private:
  void end(Thread& thread);
  Thread* choose();

  Random& random_;
  Bias bias_;
  std::list<Thread> threads_;
  Thread* current_ = nullptr;
  int last_id_ = 1000;
  Nanoseconds now_ = 100 * kSecond;
  Nanoseconds stalled_ = 0;
  int idle_jumps_ = 0;
  uint32_t steps_ = 0;
  bool stopped_ = false;
  std::string failure_;
};

}  // namespace sea::simulation
