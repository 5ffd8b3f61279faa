// Keeps a file's locks while it moves. SQLite and HDF5 lock the files that they grow.
//
// Locks belong to an inode, so the process that asked for the move takes them again on the new copy. Until it has,
// the rest of the run waits before it next uses a descriptor, and so cannot lock the new copy first.
#pragma once

#include "support/function_ref.h"
#include "table/table.h"

namespace sea::view {

inline constexpr size_t kMostCarriedLocks = 128;  // on one file

// Whether this process has locks on the file, and few enough to carry.
bool holds_locks(Identity file);

// Made before asking for the move, which may take other files of this process along.
class LockCarrier {
 public:
  explicit LockCarrier(Table& table);
  LockCarrier(const LockCarrier&) = delete;
  LockCarrier& operator=(const LockCarrier&) = delete;
  ~LockCarrier();

  // `swap_descriptor` replaces this process's descriptors of the file, if it has moved.
  static void carry(Identity file, FunctionRef<void()> swap_descriptor);

 private:
  SignalsHeld signals_;
  Header& header_;
};

void wait_for_lock_carrier(Table& table);
// Wakes whoever waits for this description's locks on an old copy, to wait on the new one.
void release_locks(int fd);
// Makes a call that takes a lock, as often as it takes for the answer to be about the file where it is now.
// `guards_others` says whether the lock is exclusive and may be meant for other files too. It is asked only once the
// call has succeeded, and so may read the caller's arguments.
long take_lock(Table& table, int fd, FunctionRef<long()> attempt, FunctionRef<bool()> guards_others);

}  // namespace sea::view
