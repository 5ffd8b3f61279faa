#pragma once

#include <unordered_map>

#include "uring_flusher/common/retrier.h"
#include "uring_flusher/schedule/barrier.h"

namespace sea::mover {

// Does what the scheduler says is due, while the job runs.
class BackgroundFlusher {
 public:
  // `alarm` is rung whenever some work has ended, since more may then be due.
  BackgroundFlusher(Context& context, FlushScheduler& scheduler, Barrier& barrier, Flusher& flusher, Remover& remover,
                    Evictor& evictor, Retrier& retrier, Alarm& alarm)
      : context_{context},
        scheduler_{scheduler},
        barrier_{barrier},
        flusher_{flusher},
        remover_{remover},
        evictor_{evictor},
        retrier_{retrier},
        alarm_{alarm} {}

  // Work that is under way when it is turned off goes on.
  void turn(bool on) { is_on_ = on; }
  [[nodiscard]] bool is_on() const { return is_on_; }
  [[nodiscard]] bool is_idle() const { return workers_ == 0; }

  void start_due_work();
  // Brings the archives up to date too, for a job that may use all the time that it has left.
  Task<> pack_now();

 private:
  void start_workers();
  Work take_work(const Change& change);
  Task<> work_off_queue();
  Task<Failure> perform(const Work& work);

  Context& context_;
  FlushScheduler& scheduler_;
  Barrier& barrier_;
  Flusher& flusher_;
  Remover& remover_;
  Evictor& evictor_;
  Retrier& retrier_;
  Alarm& alarm_;
  // The scheduler has seen to the order of removals and replacements.
  ConflictGraph graph_;
  std::unordered_multimap<uint32_t, Work> due_;  // by the serial of its change, but for plain flushes
  size_t workers_ = 0;
  size_t starting_ = 0;  // of those, the ones that have yet to take anything
  bool is_on_ = false;
  bool packing_now_ = false;
};

}  // namespace sea::mover
