// Files and directories that the job watches with inotify, fanotify or F_NOTIFY.
//
// The kernel's watch is put on the base. A watched name, and each name in a watched directory, is then treated as a
// `direct` one, so the job's own calls make the events and the mover has nothing to do there. Unlike at a `direct`
// path, nobody has agreed to give up the order of changes. uring_flusher/requests/watches.h has the mover's side.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// Leaves what is at `at` to the base, and has `add` watch it by the path that it is given. Returns what `add` does.
Result watch(Location& at, Watch kind, FunctionRef<long(const char*)> add);
// The same for a watch that will be added by descriptor, which then leads to the base. Returns 0 or minus an error.
int watch_descriptor(Table& table, int fd, Watch kind);

inline bool is_watched(const Location& at) {
  return at.table[at.parent.ref].is_watched() || at.table[at.node.entry.ref].is_watched();
}

}  // namespace sea::view
