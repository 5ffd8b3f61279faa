// Gets the job's files to the base before the scheduler stops the job.
#pragma once

#include <optional>

#include "run/cluster/scheduler.h"
#include "run/cluster/scheduler_query.h"
#include "uring_flusher/mover.h"

namespace sea::run {

// It must outlive the mover's tasks.
class TimeLimitWatch {
 public:
  TimeLimitWatch(const view::Table& table, const JobEnd& end) : table_{table}, end_{end} {}

  // Drains the mover when the limit is near. Until then it asks the scheduler now and then, since a limit can change.
  void start(mover::Mover& mover);
  // For when the job has ended.
  void stop_asking();

 private:
  Task<> drain_in_time(mover::Mover& mover);
  Task<> keep_asking(mover::Loop& loop);
  Task<bool> ask(mover::Loop& loop);
  [[nodiscard]] int64_t seconds_to_spare() const;

  const view::Table& table_;
  JobEnd end_;
  std::optional<SchedulerQuery> query_;
  bool is_asking_ = true;
};

}  // namespace sea::run
