// Keeps a file's device, inode number and times the same for the job wherever the file is.
#pragma once

#include "table/transaction.h"

namespace sea::view {

inline constexpr std::string_view kDeleted = " (deleted)";
// What a new directory shows.
inline constexpr off_t kDirectorySize = 4096;

// Rewrites what the kernel said of an inode into what the job should see. False if there is nothing to change.
bool present(Table& table, struct stat& status);

// The inode number that the job sees for one on the base.
uint64_t shown_inode(const Table& table, Identity real);
// An inode number for a new file, from a range that file systems do not use and that a double holds exactly.
uint64_t invent_inode(const Table& table, uint32_t serial);

// A quick test that is false for most devices that Sea has nothing to do with.
bool may_have_mapping(const Table& table, uint64_t device);
Ref<InodeMapping> find_mapping(const Table& table, Identity real);
// The local file that is this inode in a tier, if any. The first is for a caller that is reading the table already.
Ref<Local> local_at(const Table& table, Identity real);
Handle<Local> find_local(Table& table, Identity real);

// Gives its inode to a local file that has none in the map.
void map_local(Transaction& tx, Ref<Local> local, Identity real);
void unmap_local(Transaction& tx, Ref<Local> local);
// Whether the table must keep room for the mapping of this file's copy on the base. A copy that takes the place of an
// earlier one also takes its room.
void expect_mapping(Transaction& tx, Ref<Local> local, bool is_expected);

// Finds or adds one. Needs a successful reserve().
InodeMapping& edit_mapping(Transaction& tx, Identity real);
void remove_mapping(Transaction& tx, Identity real);
// Whether an inode number that the base has freed, by removing what was at `name`, is already another name's. The base
// can give it out again before the table has heard of the removal.
bool is_reused(const Table& table, Identity real, Ref<Entry> name);
// For such an inode: removes its mapping, unless that is the next user's.
void release_inode(Transaction& tx, Identity real, Ref<Entry> name);
// Both need a successful reserve().
void show_times(Transaction& tx, Identity real, const ShownTimes& times);
// The job goes on seeing this inode number on a local file, but the base is now free to give it to another.
void reassign_inode(Transaction& tx, Identity real);
// The times that an inode shows in place of its own, if any.
Ref<ShownTimes> shown_times(const Table& table, Identity real);
// The job has changed this inode's status, so its own ctime is the right one again.
void show_stored_ctime(Transaction& tx, Identity real);
void show_stored_ctime(Table& table, Identity real);

// Learns from an inode on a base how finely that keeps times. Local files show theirs no finer, or one that was
// written a moment before a file on the base would seem the newer.
void learn_time_step(const Table& table, const struct stat& status);
Nanoseconds time_step(const Table& table, uint64_t device);

// Nobody knows at this point whether the file is open, so every one is recorded and the mover sweeps them later.
void record_orphan(Transaction& tx, Identity real, Identity shown, Handle<Entry> directory = {},
                   std::string_view name = {});
inline constexpr uint32_t kOrphansWorthSweeping = 4096;
// Forgets the orphans that `is_closed` accepts.
void sweep_orphans(Table& table, FunctionRef<bool(const OrphanInode&)> is_closed);
// What /proc should say of a file in a tier that has no name, in the kernel's words.
void describe_orphan(Table& table, Identity real, PathText& out);

}  // namespace sea::view
