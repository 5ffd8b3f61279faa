// Directories that the base holds as archives. uring_flusher/pack/packer.h has the mover's side.
//
// The job sees an archive NAME.tar.zst as a directory NAME, which stays sealed, and empty, until the job looks inside.
// Its files are then local and dirty, as scratch is, and any that must go to the base early go as plain files. So a
// plain file beside an archive is never older than its member, and hides it.
#pragma once

#include "view/resolve/metadata_cache.h"
#include "view/result.h"

namespace sea::view {

inline constexpr std::string_view kArchiveEnding = ".tar.zst";

// Whether a directory with this name would be the top of an archive.
bool is_pack_name(const Table& table, Ref<Entry> directory, std::string_view name);
// The entry beside a packed directory that has its archive's name, if there is one.
Ref<Entry> archive_beside(const Table& table, Ref<Entry> directory, std::string_view name);
// Whether this is an archive on the base that the job should see as a directory, and does not yet.
bool awaits_showing(const Table& table, Ref<Entry> entry);

// The job is removing or renaming this directory, so its archive is to go as well.
void give_up_archive(Transaction& tx, Ref<Entry> directory);

// Something outside the run has removed or replaced this name. Call before the entry changes.
void note_loss(Transaction& tx, Ref<Entry> entry);

// These ask the mover, and return 0 or a negative error number.
int unseal(Table& table, Handle<Entry> directory);
// For one name, whose lookup gave `found`. Returns kRetry if there is now a directory.
Result show_archive(Table& table, Handle<Entry> directory, std::string_view name, Freshness fresh, const Node& found);
Result show_archives_in(Table& table, Handle<Entry> directory);
// The job is about to remove or overwrite this name. If it is an archive's, its directory must not depend on it.
Result release_archive(Table& table, Handle<Entry> directory, std::string_view name);
// The job is about to rename this directory, and the rules may not pack what is below it by its new name.
Result release_archives_below(Table& table, Handle<Entry> directory, int depth = 0);

}  // namespace sea::view
