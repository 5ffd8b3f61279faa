// The changes that take several records from one state to the next together. states.h has each record's own.
#pragma once

#include "table/events.h"
#include "table/rules.h"
#include "table/walk.h"

namespace sea::view {

// Frees what is below a directory, local files included. Commits as it goes.
void clear_children(Transaction& tx, Ref<Entry> directory);
// Frees an entry that has no children, with what hangs on it.
void free_entry(Transaction& tx, Ref<Entry> entry);
// Records that the base has nothing at a name that has no children.
void forget_base(Transaction& tx, Ref<Entry> entry);

// The base may or may not have carried out a change to this name, so it must be asked again.
void forget_outcome(Transaction& tx, Ref<Entry> entry);

void attach_local(Transaction& tx, Ref<Entry> entry, Ref<Local> local);
// The same for a local file that stands for the base's, which keeps its inode: see view/operations/updates.h.
void attach_update(Transaction& tx, Ref<Entry> entry, Ref<Local> local);
// Has a local file gather what is appended from this offset on, or else its changed bytes. Needs a successful
// reserve().
void begin_update(Transaction& tx, Ref<Local> local, std::optional<int64_t> appends_from);
// Takes the name off its local file, and frees the file if that was its last.
void detach_local(Transaction& tx, Ref<Entry> entry);
// Those who have the file open keep it, as they would a deleted one.
void free_cache_file(Transaction& tx, Ref<Entry> entry);
// Leaves all of a file's names to what the base has there.
void evict_local(Transaction& tx, Ref<Local> local, bool job_has_it_open);
// The job removed this name: it becomes a tombstone if the base may have something there.
void vacate(Transaction& tx, Ref<Entry> entry);

// Whether what the base has at this name may be the last of something that it had before the run. That is so of the
// original itself, and of its heirs: the files that the job had made by the time it gave up an original or an heir.
bool may_hold_original(const Table& table, const Entry& entry);
// The job is about to remove, replace or truncate what it sees at this name.
void note_giving_up(Transaction& tx, Ref<Entry> entry);

// Of the file that the base has at this name.
Identity identity_on_base(const Table& table, Ref<Entry> entry);
// Whether fstat should count this name among the links of the base's file, for those who have it open.
void count_link(Transaction& tx, Ref<Entry> entry, bool counted);
// The job has, or is about to have, the base's file at this name open to write.
void mark_written_in_place(Transaction& tx, Ref<Entry> entry);

// The base's file is losing this name, and may have others, by which the mover cannot find it to sync it.
void note_losing_name(Transaction& tx, Ref<Entry> entry);

enum class Change : uint8_t { metadata, data, truncation };
void mark_dirty(Transaction& tx, Ref<Local> local, Change change);

// Records a temporary name that the mover is about to make. Needs a successful reserve().
Ref<Temporary> add_temporary(Transaction& tx, Handle<Entry> directory, uint32_t serial);

// From now on the job sees the directory's recorded times, whatever the mover does in it.
void freeze_times(Transaction& tx, Ref<Entry> directory);
// The job added or removed a name, and with it this many subdirectories.
void touch_directory(Transaction& tx, Ref<Entry> directory, int subdirectories = 0);
// Something in or below this directory has changed, so any archive of it is behind.
void note_change_below(Transaction& tx, Ref<Entry> directory);

bool is_library_name(std::string_view name);
// Whether a link that the base has is gone or leads elsewhere. It may be on the loader's way to any library.
bool changes_old_link(const Table& table, const Entry& entry);

}  // namespace sea::view
