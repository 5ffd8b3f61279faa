// Files that the job writes on the base itself. Until they are synced, this node's cache may hold their only copy.
#pragma once

#include "uring_flusher/common/event_reader.h"
#include "uring_flusher/common/writer_probe.h"
#include "uring_flusher/flush/directories.h"

namespace sea::mover {

class InPlaceFiles final : EventListener {
 public:
  InPlaceFiles(Context& context, Directories& directories, EventReader& events)
      : context_{context}, directories_{directories}, events_{events}, one_at_a_time_{context.loop} {
    events.add(*this);
  }

  // Syncs what the job had written by `as_of`. Lost writes are reported, and count as lost files.
  Task<Failure> sync(Nanoseconds as_of);
  // Stops counting a file as one that the job may be changing, if no process has it open to write.
  Task<Failure> end_writing(Handle<Entry> entry);
  // Stops counting it as one that the job may have open, if no process has.
  Task<Failure> review_holders(Handle<Entry> entry);

 private:
  void name_changed(Transaction& tx, Handle<Entry> entry) override;
  Task<Failure> sync_one(Handle<Entry> entry, const HolderMap& holders);
  Task<Failure> sync_untracked();

  void keep(Handle<Entry> entry);

  Context& context_;
  Directories& directories_;
  EventReader& events_;
  std::unordered_map<uint32_t, Handle<Entry>> unsynced_;
  KeyedSemaphore one_at_a_time_;
  Nanoseconds synced_as_of_ = 0;
};

}  // namespace sea::mover
