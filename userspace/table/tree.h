// The names in the table, as a tree.
#pragma once

#include "table/transaction.h"

namespace sea::view {

// Readers see torn records at times, so no chain is followed further than this.
inline constexpr int kLongestChain = 1 << 20;

// What the job sees at this name.
inline Kind kind_in_view(const Table& table, const Entry& entry) {
  return entry.local ? table[entry.local].kind : entry.state.is_tombstone() ? Kind::none : entry.on_base;
}
inline bool is_visible(const Table& table, const Entry& entry) {
  return kind_in_view(table, entry) != Kind::none && !entry.is_unlisted;
}
// The same, but with the names that other nodes have made or removed.
inline bool is_listed(const Table& table, const Entry& entry) {
  return entry.elsewhere != Elsewhere::nothing ? entry.elsewhere == Elsewhere::present : is_visible(table, entry);
}
// A directory whose placeholder, not the base, has its metadata.
inline bool is_new_directory(const Table& table, const Entry& entry) {
  return table[entry.local].kind == Kind::directory && table[entry.local].is_dirty();
}
inline bool is_live_directory(const Table& table, Handle<Entry> directory) {
  return table.alive(directory) && kind_in_view(table, table[directory.ref]) == Kind::directory;
}
inline const Directory& directory_of(const Table& table, Ref<Entry> entry) { return table[table[entry].directory]; }
// Whether a watcher would hear of what happens to this entry on the base.
inline bool is_in_earshot(const Table& table, const Entry& entry) {
  return entry.is_watched() || table[entry.parent].is_watched();
}

Ref<Entry> find(const Table& table, Ref<Entry> directory, std::string_view name);
bool is_ancestor_or_self(const Table& table, Ref<Entry> ancestor, Ref<Entry> entry);
// The index of the base or the software tree that holds an entry.
size_t base_of(const Table& table, Ref<Entry> entry);
using EntryTest = bool(const Table&, const Entry&);
bool has_visible_children(const Table& table, Ref<Entry> directory, EntryTest* shows = is_visible);

enum class From : uint8_t { root, base };
// The path of `name` in `entry`, or of `entry` itself if `name` is empty.
void path_of(const Table& table, Ref<Entry> entry, std::string_view name, From from, PathText& out);

// These need a successful reserve() in the same transaction.
Ref<Entry> add_root(Transaction& tx, Bytes path, size_t index);
Ref<Entry> find_or_add(Transaction& tx, Ref<Entry> directory, std::string_view name);
Directory& edit_directory(Transaction& tx, Ref<Entry> entry);
// Each takes the other's parent and name, with all that it holds.
void swap_places(Transaction& tx, Ref<Entry> first, Ref<Entry> second);

// These change only the list of a directory's entries, and not the name by which one is found.
void append_to_siblings(Transaction& tx, Ref<Entry> entry);
void unlink_from_siblings(Transaction& tx, Ref<Entry> entry);

// Takes an entry that holds nothing out of its directory.
void erase_entry(Transaction& tx, Ref<Entry> entry);

}  // namespace sea::view
