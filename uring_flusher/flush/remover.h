// Applies the job's tombstones to the base. When that is safe is for the caller to decide.
#pragma once

#include "uring_flusher/flush/directories.h"

namespace sea::mover {

class Remover {
 public:
  Remover(Context& context, Directories& directories)
      : context_{context}, directories_{directories}, semaphore_{context.loop} {}

  // A directory's tombstone must have none left below it, or it stays.
  Task<IoError> remove(Handle<Entry> entry);

 private:
  Task<long> remove_file(const Entry& entry, At at, bool& last_link);
  Task<long> remove_directory(At at);

  Context& context_;
  Directories& directories_;
  KeyedSemaphore semaphore_;
};

bool has_tombstones_below(const view::Table& table, Ref<Entry> directory);

}  // namespace sea::mover
