// Files that the job writes on the base itself. Until they are synced, this node's cache may hold their only copy.
#pragma once

#include "uring_flusher/flush/directories.h"
#include "uring_flusher/schedule/flush_scheduler.h"

namespace sea::mover {

class InPlaceFiles {
 public:
  InPlaceFiles(Context& context, Directories& directories, FlushScheduler& scheduler)
      : context_{context}, directories_{directories}, scheduler_{scheduler}, one_at_a_time_{context.loop} {}

  // Syncs what the job had written by `as_of`. Lost writes are reported, and count as lost files.
  Task<IoError> sync(Nanoseconds as_of);

 private:
  Task<IoError> sync_one(Handle<Entry> entry, const HolderMap& holders);
  Task<IoError> sync_after_pass_through();
  void report_loss(const IoError& error);
  void keep(Handle<Entry> entry);

  Context& context_;
  Directories& directories_;
  FlushScheduler& scheduler_;
  KeyedSemaphore one_at_a_time_;
  Nanoseconds synced_as_of_ = 0;
};

}  // namespace sea::mover
