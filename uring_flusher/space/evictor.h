// Drops local files that the base has.
#pragma once

#include <deque>

#include "uring_flusher/common/event_reader.h"
#include "uring_flusher/space/migrator.h"

namespace sea::mover {

class Evictor final : EventListener {
 public:
  Evictor(Context& context, EventReader& events, Migrator& migrator)
      : context_{context}, events_{events}, migrator_{migrator} {
    events.add(*this);
  }

  // Evicts each of these that is flushed under all its names and that nobody has open, for even a reader may
  // hold a lock that others must see. Returns those that are still there.
  std::vector<Handle<Local>> evict(const std::vector<Handle<Local>>& locals);
  // Tries to free this many bytes of a tier from its clean files, the oldest first. True if it evicted any.
  bool evict_clean(size_t tier, int64_t bytes);
  // Lets a cache file be evicted, as a clean file would be.
  void remember_cache_file(Handle<Local> local);

  // Leaves flushed files to the base alone, moving their holders there.
  Task<Failure> evict_or_migrate(std::vector<Handle<Local>> locals);
  // The same for a name's cache file.
  Task<Failure> drop_cache_file(Handle<Entry> entry);
  // Whether this is a cache file that may stay through a pass-through which has begun: see view/read_cache.h.
  bool may_keep_copy(Handle<Local> local);

 private:
  void file_changed(Transaction& tx, Handle<Local> local) override;
  Lease evict_under_lease(Handle<Local> local);

  Context& context_;
  EventReader& events_;
  Migrator& migrator_;
  std::array<std::deque<Handle<Local>>, view::kMaxTiers> clean_;
};

}  // namespace sea::mover
