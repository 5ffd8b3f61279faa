// Lets one node at a time look at a name on the base and rename over it. Without that, two could each find it
// unchanged, and the later would win unnoticed. No network file system can do both at once.
//
// The lock file is a symbolic link to its holder's temporary file. A holder that keeps it too long may be dead, or only
// slow, so whoever breaks the lock first removes that temporary file. The old holder's rename then fails, or has been
// made.
#pragma once

#include "uring_flusher/flush/directories.h"

namespace sea::mover {

inline uint64_t lock_key(std::string_view name) { return hash_bytes(name, 0); }
// Blocks. Removes the lock file with this key if it leads to `holder`.
long release_lock_file(int directory, uint64_t key, const std::string& holder);

// Runs `rename`, which renames `temporary` to `name`, under the lock. With `is_repeat`, a lock file that is there was
// most likely left by this very run.
Task<StepResult> with_lock_file(Loop& loop, const OpenDirectory& directory, std::string name, std::string temporary,
                                bool is_repeat, FunctionRef<Task<StepResult>()> rename);

}  // namespace sea::mover
