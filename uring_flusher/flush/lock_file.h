// Lets one node at a time look at a name on the base and rename over it. Without that, two could each find it
// unchanged, and the later would win unnoticed. No network file system can do both at once.
//
// The lock file is a symbolic link to its holder's temporary file or staging directory. A holder that keeps it too long
// may be dead, or only slow, so whoever breaks the lock first removes that. The old holder's rename then fails, or has
// been made.
#pragma once

#include "uring_flusher/flush/directories.h"

namespace sea::mover {

inline uint64_t lock_key(std::string_view name) { return hash_bytes(name, 0); }
// For the lock that covers all the names in a directory, which spares a node with many files a lock for each.
inline uint64_t directory_lock_key() { return lock_key("/"); }
// Blocks. Removes the lock file with this key if it leads to `holder`, or into it.
long release_lock_file(int directory, uint64_t key, const std::string& holder);

// Nothing is released when it is destroyed, since that would block.
class LockFile {
 public:
  // A waiter asks this often, so a holder that pauses for longer lets it in.
  static constexpr Nanoseconds kLongestPoll = 20 * kMillisecond;

  // `holder` is a temporary name in the directory, or a path that begins with one.
  LockFile(Loop& loop, OpenDirectory directory, uint64_t key, std::string holder)
      : loop_{loop}, directory_{std::move(directory)}, key_{key}, holder_{std::move(holder)} {}

  // With `is_repeat`, a lock file that is there was most likely left by this very run.
  Task<StepResult> take(bool is_repeat);
  Task<StepResult> release();
  // These two take nothing. The first gives -EBUSY if someone has it.
  Task<StepResult> check_is_free();
  Task<StepResult> wait_for_turn_to_end();

 private:
  // Until `attempt` gives something other than -EEXIST. It sets its second argument to the holder that it found.
  Task<StepResult> wait_for(FunctionRef<long(At, std::string&)> attempt, Nanoseconds longest_hold);

  Loop& loop_;
  OpenDirectory directory_;
  uint64_t key_;
  std::string holder_;
  bool is_anonymous_ = false;
};

// Runs `rename`, which renames `temporary`, under the lock.
Task<StepResult> with_lock_file(Loop& loop, const OpenDirectory& directory, uint64_t key, std::string temporary,
                                bool is_repeat, FunctionRef<Task<StepResult>()> rename);

}  // namespace sea::mover
