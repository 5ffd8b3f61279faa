// Making and removing names at managed locations. Each answers as its system call would.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

Result make_directory(Location& at, mode_t mode);
Result make_symlink(Location& at, const char* target);
// A FIFO, socket or device, which only the base can hold for others to find.
Result make_special(Location& at, FunctionRef<long(At)> make);
// Either location may be outside the bases. `from` was resolved with the `flags` of linkat.
Result make_link(Location& from, Location& to, int flags);

Result remove_file(Location& at);
Result remove_directory(Location& at);

// Why the job may not remove or replace this name, or 0. For a name on the base, fills in its status.
Result check_removable(Location& at, struct stat& status, Ask who = Ask::server);
// 0 if the job sees nothing in this directory.
Result check_empty(Location& at);
// Whether the two are known to be on different file systems.
bool crosses_devices(Location& from, Location& to);
// Takes a name off a file as the job removes or replaces it.
void unname(Transaction& tx, Ref<Entry> entry);
// The job made or moved something outside the bases, which could be a symbolic link into one.
void note_outside_change(Table& table);

}  // namespace sea::view
