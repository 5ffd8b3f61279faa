// The mover's temporary names on the base. Each is in the table before it exists and until it is gone.
#pragma once

#include <set>

#include "uring_flusher/flush/directories.h"

namespace sea::mover {

inline bool is_empty_file(const struct stat& status) { return S_ISREG(status.st_mode) && status.st_size == 0; }

// Blocks. Removes a file, or a directory and what the mover may have put in it.
long remove_temporary(At at);

class Temporaries {
 public:
  struct Name {
    Handle<view::Temporary> record;  // null if the directory is gone, or the table is full
    std::string text;                // its path from the directory
    bool table_is_full = false;
  };

  Temporaries(Context& context, Directories& directories) : context_{context}, directories_{directories} {}

  Name begin(Handle<Entry> directory);
  // The same for the lock file that `holder` is about to take.
  Name begin_lock(Handle<Entry> directory, uint64_t key, const Name& holder);
  // It has been renamed, or was never made.
  void end(Transaction& tx, const Name& name);
  // Removes it. One that cannot be removed now is left for sweep().
  Task<> discard(const Name& name, const OpenDirectory& directory);
  // Learns the outcome of its rename, if that is in doubt, or else leaves that for sweep().
  Task<> resolve(const Name& name);
  // Removes those that no task is using, and learns the outcome of any rename that a dead mover had begun.
  Task<Failure> sweep();
  // Whether a file that was found on the base at this name is the one that the table knows, or one that a change in
  // doubt would have left. Anything else is someone else's.
  [[nodiscard]] bool accounts_for(Handle<Entry> entry, const struct stat& found) const;

 private:
  Task<long> remove(const Name& name, const OpenDirectory& directory);
  Task<Failure> sweep_one(Name name);

  Context& context_;
  Directories& directories_;
  std::set<uint32_t> in_use_;
};

}  // namespace sea::mover
