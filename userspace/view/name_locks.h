// Who may change a name on the base.
//
// A name lock gives its holder the sole right to change that name on the base. It lasts for a round trip or two, and
// nobody waits for the mover while holding one. If its holder dies, the next thread that needs the name finds out what
// happened on the base and releases it.
#pragma once

#include "table/changes.h"
#include "view/client_slot.h"

namespace sea::view {

// The job's. The mover's are in uring_flusher/common/name_lock.h.
class NameLocks {
 public:
  explicit NameLocks(Table& table) : table_{table}, held_{table} {}
  NameLocks(const NameLocks&) = delete;
  NameLocks& operator=(const NameLocks&) = delete;
  ~NameLocks();

  // Up to two entries that nobody has locked.
  void add(Transaction& tx, Ref<Entry> entry);
  // Records that the first is being renamed to the second.
  void intend_rename(Transaction& tx);
  void release(Transaction& tx);

 private:
  Table& table_;
  HeldSlot held_;
  SignalsHeld signals_;
};

// The nearest entry, from this one up, that the job has locked.
Ref<Entry> locked_ancestor(const Table& table, Ref<Entry> entry);
// The same from this one down. Whoever has such a lock is using a path that leads through `top`. Needs the lock.
Ref<Entry> locked_below(const Table& table, Ref<Entry> top);
void wait_until_unlocked(Table& table, Handle<Entry> entry);
// Waits for the job's change to an entry, or to a directory above it.
void wait_until_still(Table& table, Handle<Entry> entry);

// For a rename whose outcome is not known: whether the thing that the source stood for has left its name and is at the
// target's. Another node may have removed the source, or made something new at either name.
bool was_renamed(Table& table, Handle<Entry> source, Handle<Entry> target);

// For a slot whose holder has died: leaves it as that holder was in the middle of such a rename.
void record_abandoned_rename(Transaction& tx, size_t slot, Ref<Entry> source, Ref<Entry> target);
bool has_abandoned_locks(Table& table);
// Releases those of the dead. It may wait for the base, but never for a living holder.
void release_abandoned_locks(Table& table);
// The same for one slot, which the caller holds.
void release_abandoned_locks(Table& table, ClientSlot& slot);

}  // namespace sea::view
