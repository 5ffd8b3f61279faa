// Keeps a file's device, inode number and times the same for the job wherever the file is.
#pragma once

#include "table/transaction.h"

namespace sea::view {

inline constexpr std::string_view kDeleted = " (deleted)";

// Rewrites what the kernel said of an inode into what the job should see. False if there is nothing to change.
bool present(Table& table, struct stat& status);

// The inode number that the job sees for one on the base.
uint64_t shown_inode(const Table& table, Identity real);
// An inode number for a new file, from a range that file systems do not use and that a double holds exactly.
uint64_t invent_inode(const Table& table, uint32_t serial);

// A quick test that is false for most devices that Sea has nothing to do with.
bool may_have_mapping(const Table& table, uint64_t device);
Ref<InodeMapping> find_mapping(const Table& table, Identity real);
// The local file that is this inode in a tier, if any.
Handle<Local> find_local(Table& table, Identity real);

// Finds or adds one. Needs a successful reserve().
InodeMapping& edit_mapping(Transaction& tx, Identity real);
void remove_mapping(Transaction& tx, Identity real);
// Nobody knows at this point whether the file is open, so every one is recorded and the mover sweeps them later.
void record_orphan(Transaction& tx, Identity real, Identity shown, Handle<Entry> directory = {},
                   std::string_view name = {});
inline constexpr uint32_t kOrphansWorthSweeping = 4096;
// Forgets the orphans that `is_closed` accepts.
void sweep_orphans(Table& table, FunctionRef<bool(const OrphanInode&)> is_closed);
// What /proc should say of a file in a tier that has no name, in the kernel's words.
void describe_orphan(Table& table, Identity real, PathText& out);

}  // namespace sea::view
