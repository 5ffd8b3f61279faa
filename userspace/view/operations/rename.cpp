#include "view/operations/rename.h"

#include <cstdio>

#include "table/inode_map.h"
#include "view/base_locks.h"
#include "view/clients.h"
#include "view/lookup_history.h"
#include "view/name_locks.h"
#include "view/operations/create.h"
#include "view/operations/names.h"
#include "view/packs.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"
#include "view/space.h"
#include "view/usage.h"
#include "view/watches.h"
#include "view/wiped_tier.h"

namespace sea::view {
namespace {

// Below this size, sending a flushed file again costs the job less than waiting for the base to rename it.
constexpr int64_t kWorthRenamingOnBase = 256 << 10;

bool exchanges(unsigned flags) { return (flags & RENAME_EXCHANGE) != 0; }
int directories(Kind kind) { return kind == Kind::directory ? 1 : 0; }
bool stands_for_base(const Entry& entry) { return entry.origin.must_persist() || entry.is_preexisting(); }

// One end of a rename. The status is filled in only for what is not local.
struct End {
  Location& at;
  Kind kind;
  struct stat status {};

  explicit End(Location& location) : at{location}, kind{location.node.kind} {
    if (at.managed) return;
    const At path = at.for_kernel();
    error = sys::stat(path.dir, path.path, status);
    if (error == 0) kind = kind_of(status.st_mode);
  }
  int error = 0;
};

bool contains(const Location& outer, const Location& inner) {
  if (!outer.managed || !inner.managed || outer.node.kind != Kind::directory) return false;
  return outer.table.read([&] { return is_ancestor_or_self(outer.table, outer.node.entry.ref, inner.parent.ref); });
}

// The errors that come from the two paths alone, in the kernel's order.
int check_paths(End& from, End& to, unsigned flags) {
  if (crosses_devices(from.at, to.at)) return -EXDEV;
  if (from.at.managed && from.at.last != Last::name) return -EBUSY;
  if (to.at.managed && to.at.last != Last::name) return (flags & RENAME_NOREPLACE) != 0 ? -EEXIST : -EBUSY;
  if (from.kind == Kind::none) return from.error != 0 ? from.error : -ENOENT;
  if ((flags & RENAME_NOREPLACE) != 0 && to.kind != Kind::none) return -EEXIST;
  if (exchanges(flags) && to.kind == Kind::none) return -ENOENT;
  if (contains(from.at, to.at)) return -EINVAL;
  if (contains(to.at, from.at)) return exchanges(flags) ? -EINVAL : -ENOTEMPTY;
  if (to.at.trailing_slash && (exchanges(flags) ? to.kind : from.kind) != Kind::directory) return -ENOTDIR;
  if (from.at.trailing_slash && from.kind != Kind::directory) return -ENOTDIR;

  return 0;
}

Result check_permissions(End& from, End& to, unsigned flags) {
  // What the base renames to a free name leaves no tombstone, and so needs no version from the server.
  const Ask who = to.at.managed && to.kind == Kind::none ? Ask::client : Ask::server;
  if (const Result error = from.at.managed ? check_removable(from.at, from.status, who) : 0) return error;
  if (!to.at.managed) return 0;
  if (to.at.read_only) return -EROFS;
  const bool replaces = to.kind != Kind::none;
  if (const Result error =
          replaces ? check_removable(to.at, to.status) : check_writable(to.at.table, to.at.parent, to.at.fresh))
    return error;
  if (exchanges(flags)) return 0;
  if (replaces && directories(from.kind) != directories(to.kind))
    return from.kind == Kind::directory ? -ENOTDIR : -EISDIR;
  if (from.at.managed && from.kind == Kind::directory && from.at.parent != to.at.parent) {
    // Its ".." changes.
    Table& table = from.at.table;
    const Result error = check_writable(table, from.at.node.entry, from.at.fresh);
    const mode_t mode = table.read([&] { return directory_of(table, from.at.node.entry.ref).mode; });
    if (error != 0 && (error != -EACCES || (mode & (S_IWUSR | S_IXUSR)) != S_IWUSR)) return error;
  }
  const Result emptiness = to.kind == Kind::directory ? check_empty(to.at) : 0;
  return emptiness == -EACCES ? 0 : emptiness;
}

bool is_same_name_or_local_file(const Location& from, const Location& to) {
  return from.managed && to.managed && to.node.kind != Kind::none &&
         (from.node.entry == to.node.entry || (from.node.local && from.node.local == to.node.local));
}

bool is_same_base_file(const End& from, const End& to) {
  return from.status.st_nlink > 0 && to.status.st_nlink > 0 && Identity::of(from.status) == Identity::of(to.status);
}

// Renaming a file to itself does nothing. But another thread's rename, between our two lookups, looks the same.
Result leave_both(const Location& from, const Location& to) {
  const Transaction lock{from.table};
  return (!from.managed || from.still_holds()) && (!to.managed || to.still_holds()) ? 0 : kRetry;
}

// Whether the table alone can do the rename, leaving the mover to catch up.
bool can_be_local(const Location& from, const Location& to) {
  if (!from.node.local || !to.managed) return false;
  const Table& table = from.table;
  return from.table.read([&] {
    const Entry& source = table[from.node.entry.ref];
    const Local& local = table[source.local];
    if (local.kind == Kind::directory) {
      return !source.may_be_on_base() && (to.node.kind == Kind::none || !table[to.node.entry.ref].may_be_on_base());
    }
    if (local.update) return false;
    return !source.state.is_flushed() || local.is_dirty() || local.flushes.is_lossy() || local.links > 1 ||
           local.charged < kWorthRenamingOnBase;
  });
}

// What must be released or cleared before the rename can go ahead.
struct Obstacle {
  Handle<Entry> entry;
  bool is_tombstone = false;
  bool is_temporary = false;

  [[nodiscard]] Result remove(Table& table) const {
    if (is_temporary) sys::sleep(kMillisecond);
    if (!is_tombstone) wait_until_still(table, entry);
    if (!is_tombstone) wait_until_unlocked(table, entry);
    const int error = is_tombstone ? ask(table, RequestType::clear, entry) : 0;
    return error != 0 ? error : kRetry;
  }
};

// Checks one managed end again, under the lock. `replaceable`: a file's tombstone may stay where it is.
bool is_ready(Transaction& tx, const Location& at, bool replaceable, Obstacle& obstacle) {
  const Table& table = tx.table();
  if (!at.still_holds()) return false;
  const Ref<Entry> ref = find(table, at.parent.ref, at.name());
  const Entry& entry = tx[ref];
  if (!has_stayed_put(table, at.parent.ref, at.fresh.call_start)) {
    obstacle.entry = at.parent;
    return false;
  }
  const bool blocks =
      entry.state.is_tombstone() && (!replaceable || entry.directory || entry.on_base == Kind::directory);
  if (!entry.lock.is_held() && !blocks) return true;
  obstacle = {table.handle(ref), !entry.lock.is_held()};
  return false;
}

void move_new_directory(Transaction& tx, Ref<Entry> source, Ref<Entry> target) {
  clear_children(tx, target);
  swap_places(tx, source, target);
  // What is known of the base stays with each name.
  std::swap(tx.edit(source).checked_at, tx.edit(target).checked_at);
  const Entry left = tx[source];
  tx.edit(source).listed_type = tx[target].listed_type;
  tx.edit(target).listed_type = left.listed_type;
  edit_directory(tx, source).ctime = sys::file_time();
  detach_local(tx, target);
  tx.edit(target).origin.disown();
  tx.edit(target).origin.vacate();
  vacate(tx, target);
}

void move_local_file(Transaction& tx, Ref<Entry> source, Ref<Entry> target) {
  const Ref<Local> local = tx[source].local;
  unname(tx, target);
  attach_local(tx, target, local);
  if (stands_for_base(tx[source])) tx.edit(target).origin.persist();
  tx.edit(local).relinked_at = sys::file_time();
  vacate(tx, source);
}

Result rename_locally(Location& from, Location& to) {
  if (const Result error = fall_back_if_wiped(from)) return error;
  Table& table = from.table;
  const bool is_directory = from.node.kind == Kind::directory;
  Obstacle obstacle;
  Measurements sizes{table};
  if (table.settings().notes_usage && table[from.node.local.ref].charged == 0) sizes.add(from.node.local);
  sizes.add_leaving(to.node.local);
  {
    Transaction tx{table};
    if (table.state().phase != Phase::over && !to.is_unverified() && is_ready(tx, from, false, obstacle) &&
        is_ready(tx, to, !is_directory, obstacle)) {
      if (!tx.admit()) return kTableFull;
      const Ref<Entry> source = from.node.entry.ref;
      const Ref<Entry> target = find_or_add(tx, to.parent.ref, to.name());
      if (is_directory && (tx[source].may_be_on_base() || tx[target].may_be_on_base())) return kRetry;
      if (has_visible_children(table, target)) return -ENOTEMPTY;
      if (to.node.kind == Kind::none && !tx[target].may_be_on_base())
        tx.edit(target).checked_at = std::min(to.node.as_of, tx.now());
      sizes.charge(tx);
      note_passing(tx, source);
      note_replacing(tx, target);
      give_up_archive(tx, source);
      give_up_archive(tx, target);
      is_directory ? move_new_directory(tx, source, target) : move_local_file(tx, source, target);
      touch_directory(tx, from.parent.ref, -directories(from.node.kind));
      touch_directory(tx, to.parent.ref, directories(from.node.kind) - directories(to.node.kind));
      return 0;
    }
  }
  return obstacle.remove(table);
}

// Leaves a name wholly on the base. Returns kRetry if that changed it.
Result leave_on_base(Location& at, int if_in_use) {
  if (!at.managed) return 0;
  if (!at.node.local && at.node.kind != Kind::directory) return leave_to_base(at);
  const Reply reply = flush_and_evict(at.table, at.node.entry);
  return reply.stays_local ? if_in_use : reply.error != 0 ? reply.error : at.node.in_tier ? kRetry : 0;
}

Result prepare_base(End& from, End& to, unsigned flags) {
  Table& table = from.at.table;
  if (exchanges(flags) || !to.at.managed) {
    // A file that is held open and cannot be moved gets the answer that callers have a fallback for.
    const int if_in_use = exchanges(flags) ? -EINVAL : -EXDEV;
    const Result error = leave_on_base(from.at, if_in_use);
    return error != 0 ? error : leave_on_base(to.at, if_in_use);
  }
  if (const int error = require_on_base(table, to.at.parent)) return error;
  if (const int error = from.at.node.kind == Kind::directory ? require_on_base(table, from.at.node.entry) : 0)
    return error;
  if (to.kind == Kind::none) return 0;
  const Entry target = table.read([&] { return table[to.at.node.entry.ref]; });
  if (to.kind == Kind::directory) return target.may_be_on_base() ? ask(table, RequestType::clear, to.at.node.entry) : 0;
  return to.status.st_nlink <= 1 ? flush_before_giving_up(to.at) : 0;
}

// A watcher hears only of a rename that the base makes. False if there is no need, or the source must stay local.
bool send_ahead_for_watcher(const Location& from, const Location& to) {
  if (!from.managed || !to.managed || !from.node.in_tier || !(is_watched(from) || is_watched(to))) return false;
  const Handle<Entry> source = from.node.entry;
  return (from.node.kind == Kind::directory ? require_on_base(from.table, source)
                                            : flush_and_evict(from.table, source).error) == 0;
}

// Forgets all about a name, for the base to be asked again.
void discard(Transaction& tx, Ref<Entry> entry) {
  clear_children(tx, entry);
  unname(tx, entry);
  forget_base(tx, entry);
}

// One end of a rename was outside: this is the other.
void record_crossing(Transaction& tx, const End& inside, Ref<Entry> entry, const End* arrival) {
  give_up_archive(tx, entry);
  discard(tx, entry);
  touch_directory(tx, tx[entry].parent,
                  (arrival != nullptr ? directories(arrival->kind) : 0) - directories(inside.kind));
  note_outside_change(tx.table());
  if (arrival == nullptr) return;
  record_status(tx, entry, arrival->status);
  if (arrival->kind == Kind::file) mark_written_in_place(tx, entry);  // for all we know
}

void record_exchange(Transaction& tx, const End& from, const End& to) {
  for (const End* end : {&from, &to}) give_up_archive(tx, end->at.node.entry.ref);
  swap_places(tx, from.at.node.entry.ref, to.at.node.entry.ref);
  for (const End* end : {&from, &to}) tx.edit(end->at.node.entry.ref).checked_at = tx.now();
  touch_directory(tx, from.at.parent.ref, directories(to.kind) - directories(from.kind));
  touch_directory(tx, to.at.parent.ref, directories(from.kind) - directories(to.kind));
}

long call_rename(Location& from, Location& to, unsigned flags) {
  return on_base(from, [&](At source) {
    return on_base(to, [&](At target) -> long {
    // Old kernels and some file systems know only the older call.
#ifdef SYS_renameat
      if (flags == 0) return sys::call(SYS_renameat, source.dir, source.path, target.dir, target.path);
#endif
      return sys::rename(source.dir, source.path, target.dir, target.path, flags);
    });
  });
}

// The job has `top` locked, so nothing new is made below it while the walk lets go of the table.
bool holds_local_work(Transaction& tx, Handle<Entry> top) {
  bool found = false;
  walk(tx, top, [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    found |= entry.state.is_tombstone() ||
             (entry.local && (tx[entry.local].kind != Kind::directory || tx[entry.local].is_dirty()));
  });
  return found;
}

// Returns nothing if there is an obstacle.
std::optional<Result> try_rename_on_base(End& from, End& to, unsigned flags, Obstacle& obstacle) {
  Table& table = from.at.table;
  const Handle<Entry> source = from.at.node.entry;
  Handle<Entry> target;
  bool is_linked_there = false;
  NameLocks name_locks{table};
  {
    Transaction tx{table};
    if (from.at.managed && !is_ready(tx, from.at, false, obstacle)) return {};
    if (to.at.managed && !is_ready(tx, to.at, false, obstacle)) return {};
    if (!tx.admit()) return kTableFull;
    if (to.at.managed) target = table.handle(find_or_add(tx, to.at.parent.ref, to.at.name()));
    if (!exchanges(flags) && has_visible_children(table, target.ref)) return -ENOTEMPTY;

    // The mover has yet to take a temporary name out of the directory that is to be replaced.
    if (!exchanges(flags) && directory_of(table, target.ref).temporaries > 0)
      return obstacle.is_temporary = true, std::nullopt;
    for (const Handle<Entry> end : {source, target}) {
      if (tx[end.ref].directory && (obstacle.entry = table.handle(locked_below(table, end.ref)))) return {};
    }
    // Under the job's local file the base may still have another name of the source, and its rename would do nothing.
    is_linked_there = source && flags == 0 && from.kind != Kind::directory && from.status.st_nlink != 1 &&
                      tx[target.ref].on_base == from.kind &&
                      tx[target.ref].version.inode == tx[source.ref].version.inode;
    if (source) name_locks.add(tx, source.ref);
    if (target) name_locks.add(tx, target.ref);
    if (source && target && !exchanges(flags)) name_locks.intend_rename(tx);
    if (source && (!target || exchanges(flags)) && holds_local_work(tx, source)) return kRetry;
  }
  long result = is_linked_there ? on_base(from.at, [](At path) -> long { return sys::unlink(path.dir, path.path); })
                                : call_rename(from.at, to.at, flags);
  if (is_in_doubt(result) && source && target && !exchanges(flags) && was_renamed(table, source, target)) result = 0;
  const bool may_have_replaced = std::exchange(to.at.is_guessed, false) && flags == 0;
  Transaction tx{table};
  const bool recordable = tx.reserve() && (!source || table.alive(source)) && (!target || table.alive(target));
  if (result != 0 || !recordable) {
    if (result != -EINVAL) tx.edit_state().distrust_before = tx.now();
  } else if (!target) {
    record_crossing(tx, from, source.ref, exchanges(flags) ? &to : nullptr);
  } else if (!source) {
    record_crossing(tx, to, target.ref, &from);
  } else if (exchanges(flags)) {
    record_exchange(tx, from, to);
  } else {
    note_passing(tx, source.ref);
    note_replacing(tx, target.ref);
    note_miss(table, from.at.name());  // as when a log is rotated, the job knows that the name is free
    if (to.status.st_nlink == 1) release_inode(tx, Identity::of(to.status), target.ref);
    record_rename(tx, source.ref, target.ref);
    if (may_have_replaced) tx.edit(source.ref).origin.persist();
  }
  if (result == 0 && may_have_replaced) tx.edit_state().last_heir = table.header().last_serial;
  name_locks.release(tx);
  return result == -ENOENT && to.at.managed ? kRecheck : result;
}

}  // namespace

Result rename(Location& from_location, Location& to_location, unsigned flags) {
  if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) return -EINVAL;
  End from{from_location};
  End to{to_location};
  if (const int error = check_paths(from, to, flags)) return error;
  for (const End* end : {&from, &to}) {
    const Purpose purpose = end->kind == Kind::none        ? Purpose::create
                            : end->kind == Kind::directory ? Purpose::move_directory
                                                           : Purpose::change;
    if (const Result error = hold(end->at, purpose)) return error;
  }
  if (is_same_name_or_local_file(from.at, to.at)) return leave_both(from.at, to.at);
  const Result refusal = check_permissions(from, to, flags);
  // The kernel does nothing for two names of one file, and needs no permission for that.
  for (End* end : {&from, &to}) {
    if (refusal == -EACCES && end->at.managed && end->kind == Kind::file && !end->at.node.in_tier)
      observe(end->at.table, end->at.parent, end->at.name(), end->status);
  }
  if (is_same_base_file(from, to)) return leave_both(from.at, to.at);
  if (refusal != 0) return refusal;
  for (const Location* end : {&from.at, &to.at}) {
    if (!end->managed || end->node.kind != Kind::directory) continue;
    if (const int error = unseal(end->table, end->node.entry)) return error;
    if (const Result error = release_archives_below(end->table, end->node.entry)) return error;
  }

  if (send_ahead_for_watcher(from.at, to.at)) return kRetry;
  if (!exchanges(flags) && can_be_local(from.at, to.at)) {
    const bool is_guarded = is_guarded_input(to.at);
    const Result result = rename_locally(from.at, to.at);
    // The replaced file's other names must see their link count drop.
    if (result == 0 && (to.status.st_nlink > 1 || is_guarded || is_direct(to.at) || may_be_shared(to.at)))
      pass_on(to.at);
    if (result == 0 && (is_direct(from.at) || may_be_shared(from.at))) pass_on(from.at);
    return result;
  }
  if (const Result error = prepare_base(from, to, flags)) return error;
  Obstacle obstacle;
  const auto result = try_rename_on_base(from, to, flags, obstacle);
  return result ? *result : obstacle.remove(from.at.table);
}

void record_rename(Transaction& tx, Ref<Entry> source, Ref<Entry> target) {
  const Table& table = tx.table();
  const int moved = directories(kind_in_view(table, tx[source]));
  const int replaced = directories(kind_in_view(table, tx[target]));
  const bool source_persists = stands_for_base(tx[source]);
  const bool target_persists = stands_for_base(tx[target]);
  give_up_archive(tx, target);
  give_up_archive(tx, source);
  discard(tx, target);
  touch_directory(tx, tx[source].parent, -moved);
  touch_directory(tx, tx[target].parent, moved - replaced);
  swap_places(tx, source, target);
  tx.edit(target).origin.vacate();
  if (source_persists) tx.edit(target).origin.persist();
  Entry& renamed = tx.edit(source);
  if (source_persists || target_persists) renamed.origin.persist();
  renamed.checked_at = tx.now();
  renamed.is_unlisted = false;
  if (renamed.status) renamed.use.alter();
  if (!renamed.local) return show_stored_ctime(tx, identity_on_base(table, source));
  const Nanoseconds now = tx.edit(renamed.local).relinked_at = sys::file_time();
  // The base has stamped the rename by its own clock, which must not show when the local file is evicted.
  constexpr Nanoseconds kClockError = kSecond;
  if (const Ref<ShownTimes> times = shown_times(table, identity_on_base(table, source)))
    tx.edit(times).latest_stored_ctime = std::max(tx[times].latest_stored_ctime, now + kClockError);
}

}  // namespace sea::view
