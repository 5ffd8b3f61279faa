// The read cache: copies of the base's files that the mover has fetched for the job to read.
//
// Invariant: a cache file is only ever read. Its name stays a name on the base, and before the job changes or locks the
// file there, by any name or descriptor, the cache file is dropped and its holders are moved to the base. A mapping
// cannot be moved, so one that would have to show a later change is made of the base's file.
//
// An unintercepted process gives no such notice. So while there is one, nobody holds or opens the copy of a file that
// it could write, and afterwards each copy is checked against the base before it is used.
#pragma once

#include <optional>

#include "table/changes.h"
#include "view/resolve/location.h"

namespace sea::view {

// For a file on the base, and flags that only read. Has a copy made if there is none, and that is quick.
Result open_cache_file(Location& at, int flags);
// The same for the dynamic loader, which closes the file once it has mapped it.
Result open_cached_library(Location& at, int flags);
// The job has come to this copy's file for the first time.
void use_copy(Transaction& tx, Ref<Local> ref);
// Gives a copy the identity of the base's file, by which the dynamic loader knows what it has loaded already.
void show_original(Table& table, struct stat& status);

// What the base would say of this location, if that is known without asking.
std::optional<struct stat> known_status(Location& at);

// Before the job changes the base's file by its name. Returns 0 once there is no cache file and can be none. A clean
// local file that has been wiped gives way to the base's too.
Result leave_to_base(Location& at, Change change = Change::data);
// The same for all the names of this inode, if it is on the base.
void leave_to_base(Table& table, Identity real, Change change);
// The same for the file on `fd`. If that is a cache file, the base's takes its place.
void leave_to_base(Table& table, int fd, Change change);
// The same before a lock. False if the lock concerns no other node.
bool leave_to_base_for_lock(Table& table, int fd);

// False while a pass-through keeps this complete cache file from being opened.
bool is_copy_in_service(const Table& table, const Local& cached);
bool is_cache_file(Table& table, int fd);
// If `fd` is a cache file that cannot serve a mapping with these arguments, opens the base's file.
Fd open_original(Table& table, int fd, int protection, int flags);

// For the mover. Whether a name is a file on the base that the job has not changed. Needs the lock.
bool may_be_cached(const Table& table, const Entry& entry);

}  // namespace sea::view
