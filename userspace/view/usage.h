// What the job's processes note about its use of files, for the history. Nothing depends on it but speed.
#pragma once

#include "table/changes.h"

namespace sea::view {

// The job is giving up this name, by removing or renaming it. Call before the entry changes.
void note_passing(Transaction& tx, Ref<Entry> entry);
void grow_footprint(Transaction& tx, int64_t bytes);
// A file that the job wrote is gone.
void shrink_footprint(Transaction& tx, int64_t bytes);
// The job has opened this file of the base's for the first time, on `fd`.
void note_input(Table& table, Handle<Entry> entry, int fd);
void note_listed(Table& table, Handle<Entry> directory);

}  // namespace sea::view
