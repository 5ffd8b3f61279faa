#include "table/tree.h"

#include <algorithm>
#include <utility>

#include "table/areas.h"
#include "table/events.h"
#include "table/walk.h"

namespace sea::view {
namespace {

uint32_t name_hash(Ref<Entry> directory, std::string_view name) {
  return static_cast<uint32_t>(hash_bytes(name, directory.cell));
}

// Makes whatever points at `old` in its hash chain point at `replacement`.
void rechain(Transaction& tx, Ref<Entry> old, Ref<Entry> replacement) {
  const uint32_t buckets = tx.table().settings().name_buckets;
  const uint32_t hash = name_hash(tx[old].parent, tx[tx[old].name]);
  Ref<Entry> at{tx.table().bucket(buckets, hash)};
  if (at == old) {
    tx.edit_bucket(buckets, hash) = replacement.cell;
    return;
  }
  while (tx[at].next_in_bucket != old) at = tx[at].next_in_bucket;
  tx.edit(at).next_in_bucket = replacement;
}

// Gives `entry`, which is in no directory, the place of `old`.
void take_place(Transaction& tx, Ref<Entry> old, Ref<Entry> entry) {
  rechain(tx, old, entry);
  const Entry from = tx[old];
  Entry& to = tx.edit(entry);

  to.parent = from.parent;
  to.next_in_bucket = from.next_in_bucket;
  to.next_sibling = from.next_sibling;
  to.previous_sibling = from.previous_sibling;
  to.name = from.name;
  to.position = from.position;
  Directory& parent = edit_directory(tx, from.parent);
  (parent.first_child == old ? parent.first_child : tx.edit(from.previous_sibling).next_sibling) = entry;
  tx.edit(from.next_sibling ? from.next_sibling : parent.first_child).previous_sibling = entry;
}

}  // namespace

Ref<Entry> find(const Table& table, Ref<Entry> directory, std::string_view name) {
  const uint32_t hash = name_hash(directory, name);
  Ref<Entry> at{table.bucket(table.settings().name_buckets, hash)};
  for (int step = 0; at && step < kLongestChain; ++step) {
    const Entry& entry = table[at];
    if (entry.parent == directory && table[entry.name] == name) return at;
    at = entry.next_in_bucket;
  }
  return {};
}

bool is_ancestor_or_self(const Table& table, Ref<Entry> ancestor, Ref<Entry> entry) {
  for (int step = 0; entry && step < kLongestChain; ++step, entry = table[entry].parent) {
    if (entry == ancestor) return true;
  }
  return false;
}

size_t base_of(const Table& table, Ref<Entry> entry) {
  for (int step = 0; table[entry].parent && step < kLongestChain; ++step) entry = table[entry].parent;
  // A root's serial is its place, from 1.
  const size_t index = table[entry].serial - 1;
  return index < roots_of(table).size() ? index : 0;
}

bool has_visible_children(const Table& table, Ref<Entry> directory, EntryTest* shows) {
  Ref<Entry> child = directory_of(table, directory).first_child;
  for (uint32_t left = directory_of(table, directory).children; child && left > 0; --left) {
    if (shows(table, table[child])) return true;
    child = table[child].next_sibling;
  }
  return false;
}

void path_of(const Table& table, Ref<Entry> entry, std::string_view name, From from, PathText& out) {
  // Built backwards from the end of the buffer, then moved to its start.
  out.clear();
  const size_t end = PathText::capacity() - 1;
  size_t start = end;
  const auto prepend = [&](std::string_view part) {
    const size_t separator = start == end ? 0 : 1;
    if (part.size() + separator > start) return false;
    if (separator != 0) out.data()[--start] = '/';
    start -= part.size();
    std::memcpy(out.data() + start, part.data(), part.size());
    return true;
  };
  bool fits = name.empty() || prepend(name);
  for (int step = 0; fits && entry && step < kLongestChain; ++step, entry = table[entry].parent) {
    const std::string_view part = table[table[entry].name];
    if (!part.empty() && (table[entry].parent || from == From::root)) fits = prepend(part);
  }
  out << std::string_view{out.data() + start, fits ? end - start : PathText::capacity()};
}

Ref<Entry> add_root(Transaction& tx, Bytes path, size_t index) {
  const Ref<Entry> ref = tx.allocate<Entry>();
  Entry& root = tx.edit(ref);
  root.serial = static_cast<uint32_t>(index + 1);
  root.name = path;
  root.on_base = Kind::directory;
  return ref;
}

void append_to_siblings(Transaction& tx, Ref<Entry> ref) {
  Entry& entry = tx.edit(ref);
  Directory& parent = edit_directory(tx, entry.parent);
  entry.position = ++parent.last_position;
  entry.next_sibling = {};
  if (parent.first_child) {
    entry.previous_sibling = std::exchange(tx.edit(parent.first_child).previous_sibling, ref);
    tx.edit(entry.previous_sibling).next_sibling = ref;
  } else {
    parent.first_child = entry.previous_sibling = ref;
  }
  ++parent.children;
}

void unlink_from_siblings(Transaction& tx, Ref<Entry> ref) {
  const Entry& entry = tx[ref];
  Directory& parent = edit_directory(tx, entry.parent);
  (parent.first_child == ref ? parent.first_child : tx.edit(entry.previous_sibling).next_sibling) = entry.next_sibling;
  if (parent.first_child) {
    tx.edit(entry.next_sibling ? entry.next_sibling : parent.first_child).previous_sibling = entry.previous_sibling;
  }
  --parent.children;
}

Ref<Entry> find_or_add(Transaction& tx, Ref<Entry> directory, std::string_view name) {
  if (const Ref<Entry> found = find(tx.table(), directory, name)) return found;
  const Ref<Entry> ref = tx.allocate<Entry>();
  Entry& entry = tx.edit(ref);
  entry.serial = tx.table().new_serial();
  entry.parent = directory;
  entry.name = tx.store(name);
  entry.next_in_bucket = {
      std::exchange(tx.edit_bucket(tx.table().settings().name_buckets, name_hash(directory, name)), ref.cell)};
  append_to_siblings(tx, ref);
  ++tx.edit_state().entries;
  return ref;
}

Directory& edit_directory(Transaction& tx, Ref<Entry> entry) {
  if (!tx[entry].directory) {
    const Ref<Directory> directory = tx.allocate<Directory>();
    tx.edit(entry).directory = directory;
    tx.edit(directory).entry = entry;
  }
  return tx.edit(tx[entry].directory);
}

void swap_places(Transaction& tx, Ref<Entry> first, Ref<Entry> second) {
  const Ref<Entry> spare = tx.allocate<Entry>();
  take_place(tx, first, spare);
  take_place(tx, second, first);
  take_place(tx, spare, second);
  tx.release(spare);
  for (const Ref<Entry> moved : {first, second}) {
    if (tx[moved].directory || tx[moved].on_base == Kind::directory) edit_directory(tx, moved).moved_at = tx.now();
    note_renamed(tx, moved);
    post_event(tx, moved);  // the policy follows names
  }
}

void erase_entry(Transaction& tx, Ref<Entry> ref) {
  const Entry entry = tx[ref];
  expect(!entry.local && !entry.cache_file && !entry.directory && !entry.status, "erase a name that holds nothing");
  rechain(tx, ref, entry.next_in_bucket);
  unlink_from_siblings(tx, ref);
  --tx.edit_state().entries;
  tx.release(entry.name);
  tx.release(ref);
}

}  // namespace sea::view
