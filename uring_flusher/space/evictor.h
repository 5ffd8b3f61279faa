// Drops local files that the base has.
#pragma once

#include <deque>

#include "table/changes.h"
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
  // Tries to free this many bytes of a tier from its clean files, the oldest first, and the kept copies last. True if
  // it evicted any.
  enum class Kept : uint8_t { stay, may_go };
  bool evict_clean(size_t tier, int64_t bytes, Kept kept = Kept::may_go);
  // Lets a cache file be evicted. One that is not being kept goes before anything else.
  void remember_cache_file(Handle<Local> local);
  // Evicts a few of the kept copies that the job has not opened since this time.
  void evict_kept(Nanoseconds unused_since);

  // Leaves flushed files to the base alone, moving their holders there.
  Task<Failure> evict_or_migrate(std::vector<Handle<Local>> locals);
  // The same for a name's cache file. One that cannot be dropped is an error only if the file's data may change.
  Task<Failure> drop_cache_file(Handle<Entry> entry, view::Change change = view::Change::data);
  // Whether this is a cache file that may stay through a pass-through which has begun: see view/read_cache.h.
  bool may_keep_copy(Handle<Local> local);

 private:
  void file_changed(Transaction& tx, Handle<Local> local) override;
  using Queue = std::deque<Handle<Local>>;
  bool evict_from(Queue& queue, int64_t& bytes);
  Lease evict_under_lease(Handle<Local> local);

  Context& context_;
  EventReader& events_;
  Migrator& migrator_;
  std::array<Queue, view::kMaxTiers> passing_;
  std::array<Queue, view::kMaxTiers> clean_;
  std::array<Queue, view::kMaxTiers> kept_;
};

}  // namespace sea::mover
