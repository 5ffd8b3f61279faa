// Applies the job's tombstones to the base. When that is safe is for the caller to decide.
#pragma once

#include "uring_flusher/flush/temporaries.h"

namespace sea::mover {

class Remover {
 public:
  Remover(Context& context, Directories& directories, Temporaries& temporaries)
      : context_{context}, directories_{directories}, temporaries_{temporaries}, semaphore_{context.loop} {}

  // A directory's tombstone must have none left below it, or it stays. So does one that the job made after `until`.
  Task<Failure> remove(Handle<Entry> entry, Nanoseconds until);
  // Removes what the base has under a local file, if the job had given that up by `until`.
  Task<Failure> remove_replaced(Handle<Entry> entry, Nanoseconds until);

 private:
  struct Removal {
    enum Outcome : uint8_t { absent, removed, removed_last_link, not_the_jobs, failed };
    Outcome outcome = absent;
    StepResult failure;

    static Removal of(long result, Outcome success = removed) {
      return {result == 0 ? success : result == -ENOENT ? absent : failed, {result, "remove"}};
    }
  };

  Task<Removal> remove_file(Handle<Entry> handle, const Placed& placed, const OpenDirectory& directory);
  Task<Removal> remove_directory(At at);

  Context& context_;
  Directories& directories_;
  Temporaries& temporaries_;
  KeyedSemaphore semaphore_;
};

bool has_tombstones_below(const view::Table& table, Ref<Entry> directory);

}  // namespace sea::mover
