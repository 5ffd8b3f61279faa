#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// renameat2(2) where at least one of the locations is managed.
Result rename(Location& from, Location& to, unsigned flags);

// Brings the table in line with a rename that has happened on the base. Needs a successful reserve().
void record_rename(Transaction& tx, Ref<Entry> source, Ref<Entry> target);

}  // namespace sea::view
