// The records that stand in for a file on the base: its read-cache file, and its status.
//
// A file can be changed through a descriptor or through another hard link, so its copies are also found by its inode.
#pragma once

#include <sys/stat.h>

#include "table/transaction.h"

namespace sea::view {

// For a read-cache file that has just become complete.
void index_copy(Transaction& tx, Ref<Local> copy);
// Leaves a name without its read-cache file, which it returns.
Ref<Local> detach_copy(Transaction& tx, Ref<Entry> entry);
// The name of a copy of this file on the base. A stale one counts only if `stale_too`.
Ref<Entry> find_copy(const Table& table, Identity real, bool stale_too);

// Needs a successful reserve().
void remember_status(Transaction& tx, Ref<Entry> entry, const struct stat& status);
void forget_status(Transaction& tx, Ref<Entry> entry);
// For an entry that has one.
struct stat remembered_status(const Table& table, const Entry& entry);

}  // namespace sea::view
