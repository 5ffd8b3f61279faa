// A lock on the base keeps other jobs out of more than the locked file. What it guards must be on the base by the time
// it is released, and a release gives no notice: the holder may simply end.
#pragma once

#include "view/resolve/location.h"

namespace sea::view {

// The job has got an exclusive lock on the base, or is making a name that may serve as one. That can guard any file, so
// from now on changes are gathered only in stable directories.
void expect_guarded_changes(Table& table);
inline bool may_be_guarded(const Table& table) { return table.header().base_locks.guards_changes; }
// Whether the job has read the file that the base had at this name, and so may be about to replace it under that lock.
bool is_guarded_input(const Location& at);

// Whether this is a journal, log or index that a database keeps beside its file, which the job has locked on the base.
// All who share the database must share these too. The first needs the lock.
bool is_side_file(const Table& table, Ref<Entry> directory, std::string_view name);
bool is_side_file(const Location& at);
// For a side file that is about to be made. SQLite's journal lasts for one transaction and is read only after a crash,
// so a job that commits many times a second may keep it local, unless it has ever met another's lock.
bool is_quick_journal(const Location& at);

}  // namespace sea::view
