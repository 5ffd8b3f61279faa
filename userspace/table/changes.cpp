#include "table/changes.h"

#include <dirent.h>
#include <algorithm>
#include <utility>

#include "table/areas.h"
#include "table/copies.h"
#include "table/inode_map.h"

namespace sea::view {
namespace {

void note_library(Transaction& tx, const Entry& entry) {
  if (changes_old_link(tx.table(), entry)) ++tx.edit_state().old_link_changes;
  if (!is_library_name(tx[entry.name])) return;
  tx.table().header().changed_libraries.add(hash_bytes(tx[entry.name], 0));
  ++tx.edit_state().library_changes;
}

void discard_file(Transaction& tx, Ref<Local> ref, const Entry& last_name) {
  const Local local = tx[ref];
  tx.edit_state().used[local.tier] -= local.charged;
  remove_mapping(tx, local.real);
  unmap_local(tx, ref);
  expect_mapping(tx, ref, false);
  record_orphan(tx, local.real, local.shown, tx.table().handle(last_name.parent), tx[last_name.name]);
  unlink_later(tx, {tx.table().handle(ref), local.tier, local.kind, local.source.is_patching()});
  if (local.update) tx.release(local.update);
  tx.release(ref);
}

// What a dirty file held may now be in any file that the job has written.
void note_abandoned(Transaction& tx, const Local& local) {
  if (local.kind == Kind::directory || !local.is_dirty()) return;
  State& state = tx.edit_state();
  const Nanoseconds since = local.content.dirty_since();
  state.abandoned_since = state.abandoned_since != 0 ? std::min(state.abandoned_since, since) : since;
  state.abandoned_at = tx.now();
}

void note_truncation(Transaction& tx, Ref<Local> ref) {
  const Local& local = tx[ref];
  const Entry& name = tx[local.first_name];
  note_giving_up(tx, local.first_name);
  if (!may_hold_original(tx.table(), name)) note_abandoned(tx, local);
  if ((name.state.is_flushed() && !local.content.is_truncated()) || name.hidden_at == 0)
    tx.edit(local.first_name).hidden_at = tx.now();
}

void free_local(Transaction& tx, Ref<Local> ref, const Entry& last_name) {
  const Local& local = tx[ref];
  State& state = tx.edit_state();
  --state.locals;
  if (local.kind == Kind::file && !local.flushes.ever_flushed()) {
    ++state.files_never_sent;
    state.bytes_never_sent += local.charged;
  }
  note_abandoned(tx, local);
  post_event(tx, ref);
  discard_file(tx, ref, last_name);
}

void free_directory(Transaction& tx, Ref<Entry> entry) {
  const Ref<Directory> directory = tx[entry].directory;
  if (!directory) return;
  if (tx[entry].on_base == Kind::directory) release_inode(tx, {tx[directory].device, tx[entry].version.inode}, entry);
  tx.release(tx[directory].default_acl);
  tx.release(directory);
  tx.edit(entry).directory = {};
}

}  // namespace

void clear_children(Transaction& tx, Ref<Entry> directory) {
  walk_atomically(tx, directory, [&](Ref<Entry> entry) {
    if (entry != directory) free_entry(tx, entry);
  });
}

void free_entry(Transaction& tx, Ref<Entry> ref) {
  free_cache_file(tx, ref);
  forget_status(tx, ref);
  detach_local(tx, ref);
  free_directory(tx, ref);
  erase_entry(tx, ref);
}

Identity identity_on_base(const Table& table, Ref<Entry> entry) {
  return {directory_of(table, table[entry].parent).device, table[entry].version.inode};
}

void count_link(Transaction& tx, Ref<Entry> ref, bool counted) {
  const Entry& entry = tx[ref];
  if (!entry.use.is_opened() || entry.on_base != Kind::file) return;
  if (!counted && entry.change.in_doubt()) return;  // a flush may have freed that inode number for another file
  const Identity real = identity_on_base(tx.table(), ref);
  if (counted ? tx[find_mapping(tx.table(), real)].unlinked : tx.admit()) edit_mapping(tx, real).unlinked = !counted;
}

void free_cache_file(Transaction& tx, Ref<Entry> entry) {
  if (tx[entry].cache_file) discard_file(tx, detach_copy(tx, entry), tx[entry]);
}

void forget_base(Transaction& tx, Ref<Entry> ref) {
  free_cache_file(tx, ref);
  forget_status(tx, ref);
  count_link(tx, ref, true);
  free_directory(tx, ref);
  Entry& entry = tx.edit(ref);
  entry.on_base = Kind::none;
  entry.version = {};
  entry.is_unlisted = false;
  entry.watch = Watch::none;
  entry.state.lose_base();
  entry.change.settle();
  entry.origin.disown();
  entry.use.reset();
  entry.checked_at = tx.now();
}

void forget_outcome(Transaction& tx, Ref<Entry> ref) {
  Entry& entry = tx.edit(ref);
  entry.checked_at = 0;
  ++entry.link_turn;
  if (entry.parent) edit_directory(tx, entry.parent).listed_at = 0;
  tx.edit_state().distrust_before = tx.now();
}

void attach_local(Transaction& tx, Ref<Entry> ref, Ref<Local> local_ref) {
  note_change_below(tx, tx[ref].parent);
  if (!tx[ref].state.is_tombstone()) note_giving_up(tx, ref);
  free_cache_file(tx, ref);
  forget_status(tx, ref);
  count_link(tx, ref, false);
  Entry& entry = tx.edit(ref);
  Local& local = tx.edit(local_ref);
  if (entry.is_preexisting()) entry.origin.persist();
  if (!entry.state.is_tombstone()) entry.hidden_at = entry.may_be_on_base() ? tx.now() : 0;
  if (!entry.state.is_tombstone() && entry.on_base == Kind::file)
    tx.edit_state().bytes_given_up += std::max<int64_t>(entry.version.size, 0);
  entry.state.attach();
  entry.local = local_ref;
  entry.next_name = std::exchange(local.first_name, ref);
  if (entry.next_name) tx.edit(entry.next_name).previous_name = ref;
  if (++local.links > 1) note_renamed(tx, ref);
  expect_mapping(tx, local_ref, true);
  mark_dirty(tx, local_ref, Change::data);
  local.source.take_over();
  local.writes.start_over();
}

void attach_update(Transaction& tx, Ref<Entry> ref, Ref<Local> local_ref) {
  free_cache_file(tx, ref);
  forget_status(tx, ref);
  Entry& entry = tx.edit(ref);
  Local& local = tx.edit(local_ref);
  entry.state.attach();
  entry.state.flush();
  entry.hidden_at = 0;
  entry.local = local_ref;
  local.first_name = ref;
  local.links = 1;
  local.flushes.arrive();
  expect_mapping(tx, local_ref, true);
  mark_dirty(tx, local_ref, Change::data);
}

void begin_update(Transaction& tx, Ref<Local> ref, std::optional<int64_t> appends_from) {
  Local& local = tx.edit(ref);
  appends_from ? local.source.gather_appends() : local.source.gather_patches();
  local.update = tx.allocate<Update>();
  tx.edit(local.update).sent = appends_from.value_or(0);
}

void detach_local(Transaction& tx, Ref<Entry> ref) {
  const Ref<Local> local_ref = tx[ref].local;
  if (!local_ref) return;
  Entry& entry = tx.edit(ref);
  Local& local = tx.edit(local_ref);
  (entry.previous_name ? tx.edit(entry.previous_name).next_name : local.first_name) = entry.next_name;
  if (entry.next_name) tx.edit(entry.next_name).previous_name = entry.previous_name;
  entry.local = {};
  entry.next_name = entry.previous_name = {};
  entry.state.detach();
  if (--local.links == 0) free_local(tx, local_ref, entry);
}

void evict_local(Transaction& tx, Ref<Local> ref, bool job_has_it_open) {
  if (const Ref<Entry> name = tx[ref].first_name; tx[ref].source.is_cache()) {
    free_cache_file(tx, name);
    if (job_has_it_open) tx.edit(name).use.open();
    return;
  }
  if (tx[ref].kind == Kind::file) ++tx.table().header().report.files_evicted;
  // Renames and links that needed no flush have changed its ctime too.
  if (const Ref<ShownTimes> times = shown_times(tx.table(), identity_on_base(tx.table(), tx[ref].first_name)))
    tx.edit(times).ctime = std::max(tx[times].ctime, tx[ref].relinked_at);
  tx.edit(ref).content.become_clean(tx[ref].content);
  for (uint32_t left = tx[ref].links; left > 0; --left) {
    const Ref<Entry> name = tx[ref].first_name;
    expect(tx[name].state.is_flushed(), "evict a file that is flushed under every name");
    // The job may have written the base's file beside an update, and that has yet to be synced.
    const bool is_written = job_has_it_open || (tx[ref].update && tx[name].use.is_written());
    detach_local(tx, name);
    tx.edit(name).use.reset();
    if (is_written) mark_written_in_place(tx, name);
    if (left % 16 == 0) tx.commit();
  }
}

void vacate(Transaction& tx, Ref<Entry> ref) {
  // If the job is only renaming a file that it wrote over the base's, it gave that one up earlier.
  const Local& leaving = tx[tx[ref].local];
  const bool lives_on = leaving.links > 1;
  const bool was_given_up = lives_on && tx[ref].hidden_at != 0 && !tx[ref].change.in_doubt() &&
                            (!tx[ref].state.is_flushed() || leaving.content.is_truncated());
  note_giving_up(tx, ref);
  free_cache_file(tx, ref);
  forget_status(tx, ref);
  detach_local(tx, ref);
  if (!tx[ref].may_be_on_base()) {
    // Without its entry, a slow look at the base could bring back a name that the base has lost since.
    const bool was_on_base = tx[ref].listed_type != DT_UNKNOWN;
    was_on_base || (tx[ref].origin.must_persist() && !tx[ref].directory) ? free_directory(tx, ref)
                                                                         : free_entry(tx, ref);
    return;
  }
  Entry& entry = tx.edit(ref);
  count_link(tx, ref, false);
  entry.state.remove();
  if (entry.is_preexisting()) entry.origin.persist();
  // A file that is renamed has become dirty at this very time, and must count as the earlier of the two.
  if (!was_given_up) entry.hidden_at = tx.now() + (lives_on ? 1 : 0);
  if (entry.on_base == Kind::file) tx.edit_state().bytes_given_up += std::max<int64_t>(entry.version.size, 0);
  ++tx.edit_state().local_changes;
  note_library(tx, entry);
  post_event(tx, ref);
}

bool may_hold_original(const Table& table, const Entry& entry) {
  const bool is_heir = entry.serial <= table.state().last_heir && !entry.directory;
  return entry.is_preexisting() || (entry.may_be_on_base() && (is_heir || entry.origin.must_persist()));
}

void note_giving_up(Transaction& tx, Ref<Entry> ref) {
  const Entry& entry = tx[ref];
  const Kind kind = kind_in_view(tx.table(), entry);
  if (kind == Kind::none || kind == Kind::directory) return;
  const uint32_t oldest = entry.local ? std::min(entry.serial, tx[entry.local].serial) : entry.serial;
  if (entry.is_preexisting() || oldest <= tx.table().state().last_heir)
    tx.edit_state().last_heir = tx.table().header().last_serial;
}

void mark_written_in_place(Transaction& tx, Ref<Entry> ref) {
  note_change_below(tx, tx[ref].parent);
  Entry& entry = tx.edit(ref);
  entry.use.write();
  if (entry.state.is_archive()) entry.state.show_as_file();
  post_event(tx, ref);
}

void note_losing_name(Transaction& tx, Ref<Entry> entry) {
  if (tx[entry].use.is_written()) tx.edit_state().has_untracked_writes = true;
}

void mark_dirty(Transaction& tx, Ref<Local> ref, Change change) {
  if (has_packs(tx.table())) {
    for (Ref<Entry> name = tx[ref].first_name; name; name = tx[name].next_name) note_change_below(tx, tx[name].parent);
  }
  Local& local = tx.edit(ref);
  constexpr Nanoseconds kOneVisit = 10 * kMillisecond;
  if (!local.was_revisited && local.kind == Kind::file && local.content.changes() > 0 &&
      tx.now() > local.touched_at + kOneVisit) {
    local.was_revisited = true;
    if (is_early(tx.table(), local.first_name)) ++tx.table().header().report.early_mistakes;
  }
  local.touched_at = tx.now();
  if (change == Change::metadata) local.content.change_metadata(tx.now());
  if (change == Change::data) local.content.change_data(tx.now());
  if (change == Change::truncation) {
    if (!local.update) note_truncation(tx, ref);
    local.content.truncate(tx.now());
    local.writes.start_over();
  }
  if ((change == Change::truncation && !local.update) || (change == Change::data && local.source.is_unpacked()))
    local.source.take_over();
  State& state = tx.edit_state();
  ++state.local_changes;
  state.has_made_link |= local.kind == Kind::symlink;
  if (local.kind == Kind::symlink && state.library_changes != 0) ++state.library_changes;
  note_library(tx, tx[local.first_name]);
  post_event(tx, ref);
}

Ref<Temporary> add_temporary(Transaction& tx, Handle<Entry> directory, uint32_t serial) {
  const Ref<Temporary> ref = tx.allocate<Temporary>();
  Temporary& record = tx.edit(ref);
  record.serial = serial;
  record.directory = directory;
  record.next = std::exchange(tx.edit_state().temporaries, ref);
  if (record.next) tx.edit(record.next).previous = ref;
  ++edit_directory(tx, directory.ref).temporaries;
  edit_directory(tx, directory.ref).has_movers_changes = true;
  return ref;
}

void freeze_times(Transaction& tx, Ref<Entry> directory) {
  edit_directory(tx, directory).times.change();
  ++tx.edit_state().local_changes;
}

void touch_directory(Transaction& tx, Ref<Entry> directory, int subdirectories) {
  note_change_below(tx, directory);
  // When writing through, the base's own times are the right ones.
  if (!directory_of(tx.table(), directory).times.are_own() &&
      (tx.table().state().writes_through() || is_only_read(tx.table(), directory, {})))
    return edit_directory(tx, directory).times.change_on_base();
  freeze_times(tx, directory);
  Directory& touched = edit_directory(tx, directory);
  // Never the same twice, since Python's importer takes an equal time to mean equal contents.
  const Nanoseconds now = sys::file_time();
  touched.mtime = touched.ctime = now <= touched.ctime && touched.ctime - now < kSecond ? touched.ctime + 1 : now;
  if (touched.links >= 2) touched.links += subdirectories;  // some file systems do not count them
}

void note_change_below(Transaction& tx, Ref<Entry> directory) {
  if (!has_packs(tx.table())) return;
  for (int marked = 0; directory; directory = tx[directory].parent) {
    if (!tx[directory].directory || directory_of(tx.table(), directory).pack.is_changed()) continue;
    edit_directory(tx, directory).pack.change();
    ++tx.edit_state().local_changes;
    if (++marked % 64 == 0) tx.commit();  // the undo log is finite
  }
}

bool changes_old_link(const Table& table, const Entry& entry) {
  return entry.on_base == Kind::symlink &&
         (entry.state.is_tombstone() || (entry.local && table[entry.local].kind == Kind::symlink));
}

bool is_library_name(std::string_view name) {
  const size_t at = name.rfind(".so");
  if (at == std::string_view::npos) return false;
  return at + 3 == name.size() || (name[at + 3] == '.' && starts_with(name, "lib"));
}

}  // namespace sea::view
