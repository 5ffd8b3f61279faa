// Files that the job writes on the base itself. Until they are synced, this node's cache may hold their only copy.
#pragma once

#include "uring_flusher/flush/directories.h"
#include "uring_flusher/schedule/flush_scheduler.h"

namespace sea::mover {

class InPlaceFiles {
 public:
  InPlaceFiles(Context& context, Directories& directories, Backlog& backlog)
      : context_{context}, directories_{directories}, backlog_{backlog}, one_at_a_time_{context.loop} {}

  // Syncs what the job had written by `as_of`. Lost writes are reported, and count as lost files.
  Task<IoError> sync(Nanoseconds as_of);

 private:
  Task<IoError> sync_one(Handle<Entry> entry, const HolderMap& holders);
  Task<IoError> sync_after_visitors();
  void report_loss(const IoError& error);
  void keep(Handle<Entry> entry);

  Context& context_;
  Directories& directories_;
  Backlog& backlog_;
  Gates one_at_a_time_;
  Nanoseconds synced_as_of_ = 0;
};

}  // namespace sea::mover
