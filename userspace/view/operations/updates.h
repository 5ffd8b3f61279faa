// Updates: local files that gather the job's changes to a file on the base, which other nodes may be changing too.
//
// The base's file keeps its inode, and the mover sends only the changes. A file that gathers appends is a hole as long
// as the base's file was, and then what the job has added. One that gathers patches is a whole copy, and a second copy
// beside it tells the mover what has changed.
//
// Invariant: an update has one name, and serves only the calls that it can answer as the base would. Before any other
// it is settled: the base gets its changes, and its holders are moved there.
#pragma once

#include <optional>

#include "view/resolve/location.h"

namespace sea::view {

// For an open with O_APPEND of a name that is free. Each of these two gives kUseBase if it cannot gather the changes.
Result create_to_append(Location& at, int flags, mode_t mode);
// For an open that writes to the base's file.
Result open_to_update(Location& at, int flags);

// The job has opened a file to change it, or locked one. That counts towards fetching files in order to patch them.
void note_change_in_place(Table& table);

bool is_update(const Location& at);
// Whether the update at this location can serve an open with these flags. With O_PATH, whether it can serve stat.
bool update_serves(const Location& at, int flags);

// What the job is about to do with the name.
enum class Intent : uint8_t { use, give_up };
// 0 if there is no update here, and a detour once there is none any more. kUseBase if its holders cannot be moved: the
// base then has all its changes so far, and the call is to be made there as another node's would be.
Result settle(Location& at, Intent intent = Intent::use);

// What the job is about to do through a descriptor.
enum class DescriptorUse : uint8_t { metadata, resize, map, lock };
// The same for the file on `fd`, if it is an update that cannot serve that. Gives its name if it could not be settled.
Handle<Entry> settle(Table& table, int fd, DescriptorUse use);

}  // namespace sea::view
