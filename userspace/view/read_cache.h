// The read cache: copies of the base's files that the mover has fetched for the job to read.
//
// Invariant: a cache file is only ever read. Its name stays a name on the base, and before the job changes or locks the
// file there, the cache file is dropped and its holders are moved to the base. A mapping is made of the base's file,
// since it could not be moved later.
//
// An unintercepted process gives no such notice. So while there is one, nobody holds or opens the copy of a file that
// it could write, and afterwards each copy is checked against the base before it is used.
#pragma once

#include "support/fd.h"
#include "view/resolve/location.h"

namespace sea::view {

// For a location whose node has a cache file, and flags that only read.
Result open_cache_file(Location& at, int flags);
Result inspect_cache_file(Location& at, FunctionRef<long(At)> use);
// Before the job changes the base's file by its name. Returns 0 once there is no cache file and can be none. A clean
// local file that has been wiped gives way to the base's too.
Result leave_to_base(Location& at);

// False while a pass-through keeps this complete cache file from being opened.
bool is_copy_in_service(const Table& table, const Local& cached);

// The name of the file on `fd`, if that is a cache file.
Handle<Entry> cache_file_on(Table& table, int fd);
// If `fd` is a cache file, puts the base's file in its place.
void exchange_for_original(Table& table, int fd);
// If `fd` is a cache file of what the base still has, opens that.
Fd open_original(Table& table, int fd);

// For the mover. Whether a name is a file on the base that the job has left alone. Needs the lock.
bool may_be_cached(const Table& table, const Entry& entry);

}  // namespace sea::view
