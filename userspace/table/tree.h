// The names in the table, and the local files that hang on them. Nothing here touches the base.
#pragma once

#include "support/function_ref.h"
#include "support/rule_program.h"
#include "table/table.h"

namespace sea::view {

// Readers see torn records at times, so no chain is followed further than this.
inline constexpr int kLongestChain = 1 << 20;

// What the job sees at this name.
inline Kind kind_in_view(const Table& table, const Entry& entry) {
  return entry.local ? table[entry.local].kind : entry.removed ? Kind::none : entry.on_base;
}
// A directory whose placeholder, not the base, has its metadata.
inline bool is_new_directory(const Table& table, const Entry& entry) {
  return table[entry.local].kind == Kind::directory && table[entry.local].dirty();
}
inline bool is_live_directory(const Table& table, Handle<Entry> directory) {
  return table.alive(directory) && kind_in_view(table, table[directory.ref]) == Kind::directory;
}
inline const Directory& directory_of(const Table& table, Ref<Entry> entry) { return table[table[entry].directory]; }

Ref<Entry> find(const Table& table, Ref<Entry> directory, std::string_view name);
bool is_ancestor_or_self(const Table& table, Ref<Entry> ancestor, Ref<Entry> entry);
// The index of the base that holds an entry.
size_t base_of(const Table& table, Ref<Entry> entry);
bool has_visible_children(const Table& table, Ref<Entry> directory);

// Calls `visit` on an entry and all below it, children first. It may free the entry that it is given.
void for_each_below(const Table& table, Ref<Entry> top, FunctionRef<void(Ref<Entry>)> visit);

enum class From : uint8_t { root, base };
// The path of `name` in `entry`, or of `entry` itself if `name` is empty.
void path_of(const Table& table, Ref<Entry> entry, std::string_view name, From from, PathText& out);

// What the policy says of a file with this name.
Decision decision_at(const Table& table, Ref<Entry> directory, std::string_view name);
inline Action action_at(const Table& table, Ref<Entry> directory, std::string_view name) {
  return decision_at(table, directory, name).action;
}
std::span<const RuleWord> rules_of(const Table& table);
// The same for an entry, which is never scratch or left in a tier if the base had it before, nor packed while that
// stands.
Action action_of(const Table& table, Ref<Entry> entry);

// These need a successful reserve() in the same transaction.
Ref<Entry> add_root(Transaction& tx, Bytes path);
Ref<Entry> find_or_add(Transaction& tx, Ref<Entry> directory, std::string_view name);
Directory& edit_directory(Transaction& tx, Ref<Entry> entry);
// Each takes the other's parent and name, with all that it holds.
void swap_places(Transaction& tx, Ref<Entry> first, Ref<Entry> second);

// Frees what is below a directory, local files included. Commits as it goes.
void clear_children(Transaction& tx, Ref<Entry> directory);
// Frees an entry that has no children.
void free_entry(Transaction& tx, Ref<Entry> entry);
// Records that the base has nothing at a name that has no children.
void forget_base(Transaction& tx, Ref<Entry> entry);

void attach_local(Transaction& tx, Ref<Entry> entry, Ref<Local> local);
// Takes the name off its local file, and frees the file if that was its last.
void detach_local(Transaction& tx, Ref<Entry> entry);
// Those who have the copy open keep it, as they would a deleted file.
void free_cache_file(Transaction& tx, Ref<Entry> entry);
// The job removed this name: it becomes a tombstone if the base may have something there.
void vacate(Transaction& tx, Ref<Entry> entry);

// Whether fstat should count this name among the links of the base's file, for those who have it open.
void count_link(Transaction& tx, Ref<Entry> entry, bool counted);

// The job has, or is about to have, the base's file at this name open to write.
void mark_written_in_place(Transaction& tx, Ref<Entry> entry);

enum class Change : uint8_t { metadata, data };
void mark_dirty(Transaction& tx, Ref<Local> local, Change change);
void post_event(Transaction& tx, Ref<Local> local);
void post_event(Transaction& tx, Ref<Entry> entry);
void post_read_event(Transaction& tx, Ref<Entry> entry, Ref<Local> copy = {});
void post_input_event(Transaction& tx, Handle<Entry> entry, int64_t size);

// From now on the job sees the directory's recorded times, whatever the mover does in it.
void freeze_times(Transaction& tx, Ref<Entry> directory);
// The job added or removed a name, and with it this many subdirectories.
void touch_directory(Transaction& tx, Ref<Entry> directory, int subdirectories = 0);

bool is_library_name(std::string_view name);

// The mover's temporary names carry a checksum, so that no name a person would choose is mistaken for one.
NameText temporary_name(uint64_t run_id, uint32_t serial);
bool is_temporary_name(std::string_view name);

inline bool has_packs(const Table& table) {
  return table.settings().has_pack_rule != 0 && table.state().packing != Packing::over;
}
// Something in or below this directory has changed.
void note_change_below(Transaction& tx, Ref<Entry> directory);

}  // namespace sea::view
