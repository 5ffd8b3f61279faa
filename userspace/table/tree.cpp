#include "table/tree.h"

#include <algorithm>
#include <utility>

#include "support/pooled.h"
#include "table/inode_map.h"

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

void add_event(Transaction& tx, const Event& post_event) {
  Header& header = tx.table().header();
  State& state = tx.edit_state();
  const uint32_t waiting = state.events_written - state.events_read;
  if (waiting < header.events.size()) {
    header.events[state.events_written++ % header.events.size()] = post_event;
  } else {
    state.events_lost = true;
  }
  if (header.mover_wants_events.exchange(0) != 0 || waiting == header.events.size() / 2) tx.ring_later();
}

void note_library(Transaction& tx, const Entry& entry) {
  if (is_library_name(tx[entry.name])) ++tx.edit_state().library_changes;
}

void discard_file(Transaction& tx, Ref<Local> ref, const Entry& last_name) {
  const Local local = tx[ref];
  tx.edit_state().used[local.tier] -= local.charged;
  remove_mapping(tx, local.real);
  record_orphan(tx.table(), local.real, local.shown, tx.table().handle(last_name.parent), tx[last_name.name]);
  tx.delete_later(tx.table().handle(ref), local.tier, local.kind);
  tx.release(ref);
}

void free_local(Transaction& tx, Ref<Local> ref, const Entry& last_name) {
  const Local local = tx[ref];
  State& state = tx.edit_state();
  --state.locals;
  if (local.kind == Kind::file && !local.travelled) {
    ++state.files_never_sent;
    state.bytes_never_sent += local.charged;
  }
  if (local.kind != Kind::directory && local.dirty()) {
    state.abandoned_since =
        state.abandoned_since != 0 ? std::min(state.abandoned_since, local.dirty_since) : local.dirty_since;
    state.abandoned_at = tx.now();
  }
  post_event(tx, ref);
  discard_file(tx, ref, last_name);
}

void free_directory(Transaction& tx, Ref<Entry> entry) {
  const Ref<Directory> directory = tx[entry].directory;
  if (!directory) return;
  if (tx[entry].on_base == Kind::directory) remove_mapping(tx, {tx[directory].device, tx[entry].version.inode});
  tx.release(tx[directory].default_acl);
  tx.release(directory);
  tx.edit(entry).directory = {};
}

constexpr std::string_view kTemporaryPrefix = ".sea~";
constexpr size_t kTemporaryDigits = 16;

void append_checksum(NameText& name) { name.number(hash_bytes(name.view(), 0) & 0xffffff, 16, 6); }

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
  const Settings& settings = table.settings();
  for (size_t base = 1; base < settings.base_count; ++base) {
    if (is_ancestor_or_self(table, settings.bases[base].root.ref, entry)) return base;
  }
  return 0;
}

bool has_visible_children(const Table& table, Ref<Entry> directory) {
  Ref<Entry> child = directory_of(table, directory).first_child;
  for (uint32_t left = directory_of(table, directory).children; child && left > 0; --left) {
    if (kind_in_view(table, table[child]) != Kind::none) return true;
    child = table[child].next_sibling;
  }
  return false;
}

void for_each_below(const Table& table, Ref<Entry> top, FunctionRef<void(Ref<Entry>)> visit) {
  const auto deepest_first = [&](Ref<Entry> entry) {
    while (const Ref<Entry> child = directory_of(table, entry).first_child) entry = child;
    return entry;
  };
  for (Ref<Entry> at = deepest_first(top); at != top;) {
    const Entry& entry = table[at];
    const Ref<Entry> following = entry.next_sibling ? deepest_first(entry.next_sibling) : entry.parent;
    visit(at);
    at = following;
  }
  visit(top);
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

std::span<const RuleWord> rules_of(const Table& table) {
  const std::string_view rules = table[table.settings().rules];
  return {reinterpret_cast<const RuleWord*>(rules.data()), rules.size() / sizeof(RuleWord)};
}

Decision decision_at(const Table& table, Ref<Entry> directory, std::string_view name) {
  if (table.settings().rules.size == 0) return {};
  const Pooled<PathText> path;
  path_of(table, directory, name, From::base, *path);
  return path->overflowed() ? Decision{} : decision_for(rules_of(table), path->view());
}

Action action_of(const Table& table, Ref<Entry> ref) {
  const Entry& entry = table[ref];
  if (!entry.parent) return Action::flush;
  if (entry.is_archive) return Action::flush;
  const Decision decision = decision_at(table, entry.parent, table[entry.name]);
  const Action action = table[entry.directory].sealed ? Action::pack : decision.action;
  if (action == Action::pack) {
    // A rule packs directories, and not the files that it matches beside them.
    const bool is_lone_file = !entry.directory && entry.on_base != Kind::directory && decision.is_top_of_pack;
    return has_packs(table) && !is_lone_file && !entry.precious() ? Action::pack : Action::flush;
  }
  // A copy that has reached the base stays there, and so must be kept up to date.
  if (action == Action::leave && (entry.kept || entry.may_be_on_base() || table[entry.local].kind == Kind::directory))
    return Action::flush;
  return action == Action::scratch && (entry.kept || entry.precious()) ? Action::flush : action;
}

Ref<Entry> add_root(Transaction& tx, Bytes path) {
  const Ref<Entry> ref = tx.allocate<Entry>();
  Entry& root = tx.edit(ref);
  root.serial = tx.table().new_serial();
  root.name = path;
  root.on_base = Kind::directory;
  return ref;
}

Ref<Entry> find_or_add(Transaction& tx, Ref<Entry> directory, std::string_view name) {
  if (const Ref<Entry> found = find(tx.table(), directory, name)) return found;
  const Ref<Entry> ref = tx.allocate<Entry>();
  Directory& parent = edit_directory(tx, directory);
  Entry& entry = tx.edit(ref);
  entry.serial = tx.table().new_serial();
  entry.parent = directory;
  entry.name = tx.store(name);

  entry.position = ++parent.last_position;
  entry.next_in_bucket = {
      std::exchange(tx.edit_bucket(tx.table().settings().name_buckets, name_hash(directory, name)), ref.cell)};
  if (parent.first_child) {
    entry.previous_sibling = std::exchange(tx.edit(parent.first_child).previous_sibling, ref);
    tx.edit(entry.previous_sibling).next_sibling = ref;
  } else {
    parent.first_child = entry.previous_sibling = ref;
  }
  ++parent.children;
  ++tx.edit_state().entries;
  return ref;
}

Directory& edit_directory(Transaction& tx, Ref<Entry> entry) {
  if (!tx[entry].directory) {
    const Ref<Directory> directory = tx.allocate<Directory>();
    tx.edit(entry).directory = directory;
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
    if (tx[moved].directory) edit_directory(tx, moved).moved_at = tx.now();
    post_event(tx, moved);  // the policy follows names
  }
}

void clear_children(Transaction& tx, Ref<Entry> directory) {
  for_each_below(tx.table(), directory, [&](Ref<Entry> entry) {
    if (entry == directory) return;
    free_entry(tx, entry);
    tx.commit();
  });
}

void free_entry(Transaction& tx, Ref<Entry> ref) {
  free_cache_file(tx, ref);
  detach_local(tx, ref);
  free_directory(tx, ref);
  const Entry entry = tx[ref];
  rechain(tx, ref, entry.next_in_bucket);
  Directory& parent = edit_directory(tx, entry.parent);
  (parent.first_child == ref ? parent.first_child : tx.edit(entry.previous_sibling).next_sibling) = entry.next_sibling;
  if (parent.first_child) {
    tx.edit(entry.next_sibling ? entry.next_sibling : parent.first_child).previous_sibling = entry.previous_sibling;
  }
  --parent.children;
  --tx.edit_state().entries;
  tx.release(entry.name);
  tx.release(ref);
}

void count_link(Transaction& tx, Ref<Entry> ref, bool counted) {
  const Entry& entry = tx[ref];
  if (!entry.opened || entry.on_base != Kind::file) return;
  const Identity real{directory_of(tx.table(), entry.parent).device, entry.version.inode};
  if (counted ? tx[find_mapping(tx.table(), real)].unlinked : tx.admit()) edit_mapping(tx, real).unlinked = !counted;
}

void free_cache_file(Transaction& tx, Ref<Entry> entry) {
  if (tx[entry].copy) discard_file(tx, std::exchange(tx.edit(entry).copy, {}), tx[entry]);
}

void forget_base(Transaction& tx, Ref<Entry> ref) {
  free_cache_file(tx, ref);
  count_link(tx, ref, true);
  free_directory(tx, ref);
  Entry& entry = tx.edit(ref);
  entry.on_base = Kind::none;
  entry.version = {};
  entry.removed = entry.published = entry.ours = entry.opened = entry.written = entry.unsynced = entry.altered =
      entry.in_doubt = entry.is_archive = entry.being_extended = false;
  entry.checked_at = tx.now();
}

void attach_local(Transaction& tx, Ref<Entry> ref, Ref<Local> local_ref) {
  free_cache_file(tx, ref);
  Entry& entry = tx.edit(ref);
  Local& local = tx.edit(local_ref);
  count_link(tx, ref, false);
  if (entry.precious()) entry.kept = true;
  if (!entry.removed) entry.hidden_at = tx.now();
  entry.removed = entry.published = entry.is_archive = false;
  note_change_below(tx, entry.parent);
  entry.local = local_ref;
  entry.next_name = std::exchange(local.first_name, ref);
  ++local.links;
  local.tentative = false;
  mark_dirty(tx, local_ref, Change::data);
}

void detach_local(Transaction& tx, Ref<Entry> ref) {
  const Ref<Local> local_ref = tx[ref].local;
  if (!local_ref) return;
  Entry& entry = tx.edit(ref);
  Local& local = tx.edit(local_ref);
  if (local.first_name == ref) {
    local.first_name = entry.next_name;
  } else {
    Ref<Entry> at = local.first_name;
    while (tx[at].next_name != ref) at = tx[at].next_name;
    tx.edit(at).next_name = entry.next_name;
  }
  entry.local = {};
  entry.next_name = {};
  entry.published = false;
  if (--local.links == 0) free_local(tx, local_ref, entry);
}

void vacate(Transaction& tx, Ref<Entry> ref) {
  free_cache_file(tx, ref);
  detach_local(tx, ref);
  if (!tx[ref].may_be_on_base()) {
    if (!tx[ref].kept || tx[ref].directory) free_entry(tx, ref);
    return;
  }
  Entry& entry = tx.edit(ref);
  count_link(tx, ref, false);
  entry.removed = true;
  entry.kept |= entry.precious();
  entry.hidden_at = tx.now();
  tx.edit_state().handed_over = false;
  note_library(tx, entry);
  post_event(tx, ref);
}

void mark_written_in_place(Transaction& tx, Ref<Entry> ref) {
  Entry& entry = tx.edit(ref);
  entry.opened = entry.written = entry.unsynced = true;
  entry.is_archive = false;
  note_change_below(tx, entry.parent);
  post_event(tx, ref);
}

void mark_dirty(Transaction& tx, Ref<Local> ref, Change change) {
  Local& local = tx.edit(ref);
  ++local.changes;
  local.touched_at = tx.now();
  if (!local.dirty()) local.dirty_since = tx.now();
  if (change == Change::data) local.data_unsaved = true;
  if (change == Change::data) local.unpacked = false;
  State& state = tx.edit_state();
  state.handed_over = false;
  if (local.kind == Kind::symlink && state.library_changes != 0) ++state.library_changes;
  note_library(tx, tx[local.first_name]);
  if (has_packs(tx.table())) {
    for (Ref<Entry> name = local.first_name; name; name = tx[name].next_name) note_change_below(tx, tx[name].parent);
  }
  post_event(tx, ref);
}

void post_event(Transaction& tx, Ref<Local> local) {
  if (tx[local].has_event || tx[local].is_copy) return;
  tx.edit(local).has_event = true;
  add_event(tx, {.local = tx.table().handle(local)});
}

void post_event(Transaction& tx, Ref<Entry> entry) { add_event(tx, {.entry = tx.table().handle(entry)}); }

void post_read_event(Transaction& tx, Ref<Entry> entry, Ref<Local> copy) {
  add_event(tx, {tx.table().handle(copy), tx.table().handle(entry), Event::read});
  // What the mover fetches next depends on it.
  if (!copy || tx[copy].guessed) tx.ring_later();
}

void post_input_event(Transaction& tx, Handle<Entry> entry, int64_t size) {
  add_event(tx, {{}, entry, Event::input, size});
}

void freeze_times(Transaction& tx, Ref<Entry> directory) {
  Directory& frozen = edit_directory(tx, directory);
  frozen.own_times = frozen.times_unsaved = true;
  tx.edit_state().handed_over = false;
}

void touch_directory(Transaction& tx, Ref<Entry> directory, int subdirectories) {
  note_change_below(tx, directory);
  // When writing through, the base's own times are the right ones.
  if (!directory_of(tx.table(), directory).own_times && tx.table().state().writes_through()) return;
  freeze_times(tx, directory);
  Directory& touched = edit_directory(tx, directory);
  // Never the same twice, since Python's importer takes an equal time to mean equal contents.
  const Nanoseconds now = sys::file_time();
  touched.mtime = touched.ctime = now <= touched.ctime && touched.ctime - now < kSecond ? touched.ctime + 1 : now;
  if (touched.links >= 2) touched.links += subdirectories;  // some file systems do not count them
}

bool is_library_name(std::string_view name) {
  const size_t at = name.rfind(".so");
  if (at == std::string_view::npos) return false;
  return at + 3 == name.size() || (name[at + 3] == '.' && starts_with(name, "lib"));
}

NameText temporary_name(uint64_t run_id, uint32_t serial) {
  NameText name{kTemporaryPrefix};
  name.number(run_id + serial, 16, kTemporaryDigits);
  append_checksum(name);
  return name;
}

bool is_temporary_name(std::string_view name) {
  constexpr size_t kStem = kTemporaryPrefix.size() + kTemporaryDigits;
  if (name.size() <= kStem || !starts_with(name, kTemporaryPrefix)) return false;
  NameText expected{before(name, kStem)};
  append_checksum(expected);
  return expected.view() == name;
}

void note_change_below(Transaction& tx, Ref<Entry> directory) {
  if (!has_packs(tx.table())) return;
  // One that is marked has all above it marked. From the top, so that this holds at each commit in a deep tree too.
  const auto is_unmarked = [&](Ref<Entry> ref) { return tx[ref].directory && !tx[tx[ref].directory].changed_below; };
  for (int marked = 1; is_unmarked(directory); ++marked) {
    Ref<Entry> top = directory;
    while (is_unmarked(tx[top].parent)) top = tx[top].parent;
    edit_directory(tx, top).changed_below = true;
    if (marked % 64 == 0) tx.commit();
  }
}

}  // namespace sea::view
