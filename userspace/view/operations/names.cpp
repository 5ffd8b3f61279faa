#include "view/operations/names.h"

#include "table/areas.h"
#include "table/inode_map.h"
#include "view/clients.h"
#include "view/name_locks.h"
#include "view/operations/create.h"
#include "view/operations/link_support.h"
#include "view/operations/updates.h"
#include "view/packs.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"
#include "view/space.h"
#include "view/usage.h"
#include "view/watches.h"

namespace sea::view {
namespace {

uint64_t device_of(Location& at) {
  if (!at.managed) return at.outside_device();
  const Handle<Entry> directory = at.parent ? at.parent : at.node.entry;
  if (examine(at.table, directory, at.fresh) != 0) return 0;
  return at.table.read([&] { return directory_of(at.table, directory.ref).device; });
}

// Runs `change` under the lock once the location is as it was found, and no name above or below it is being changed.
Result when_unlocked(Location& at, FunctionRef<Result(Transaction&)> change) {
  Handle<Entry> busy;
  {
    Transaction tx{at.table};
    if (!at.still_holds()) return kRetry;
    const Ref<Entry> entry = at.node.entry.ref;
    busy = at.table.handle(tx[entry].lock.is_held() ? entry : locked_ancestor(at.table, at.parent.ref));
    if (!busy && tx[entry].directory) busy = at.table.handle(locked_below(at.table, entry));
    if (!busy) return has_stayed_put(at.table, at.parent.ref, at.fresh.call_start) ? change(tx) : kRetry;
  }
  wait_until_unlocked(at.table, busy);
  return kRetry;
}

int subdirectories_in(const Location& at) { return at.node.kind == Kind::directory ? 1 : 0; }

Result remove_later(Location& at) {
  Measurements sizes{at.table};
  sizes.add_leaving(at.node.local);
  return when_unlocked(at, [&](Transaction& tx) -> Result {
    const Ref<Entry> entry = at.node.entry.ref;
    if (at.is_unverified()) return kRetry;
    if (has_visible_children(at.table, entry)) return -ENOTEMPTY;
    if (!tx[entry].may_be_on_base()) clear_children(tx, entry);
    sizes.charge(tx);
    note_passing(tx, entry);
    give_up_archive(tx, entry);
    unname(tx, entry);
    vacate(tx, entry);
    touch_directory(tx, at.parent.ref, -subdirectories_in(at));
    return 0;
  });
}

Result remove_now(Location& at, bool last_link) {
  Table& table = at.table;
  const Handle<Entry> entry = at.node.entry;
  NameLocks name_locks{table};
  const Result locked = when_unlocked(at, [&](Transaction& tx) -> Result {
    if (has_visible_children(table, entry.ref)) return -ENOTEMPTY;
    name_locks.add(tx, entry.ref);
    return 0;
  });
  if (locked != 0) return locked;
  const long result = on_base(
      at, [&](At path) -> long { return sys::unlink(path.dir, path.path, subdirectories_in(at) * AT_REMOVEDIR); });
  Transaction tx{table};
  name_locks.release(tx);
  if (result != 0 || !table.alive(entry)) return result == -ENOENT ? kRecheck : result;
  if (!last_link) note_losing_name(tx, entry.ref);
  const Identity real = identity_on_base(table, entry.ref);
  last_link ? release_inode(tx, real, entry.ref) : show_stored_ctime(tx, real);
  note_giving_up(tx, entry.ref);
  give_up_archive(tx, entry.ref);
  clear_children(tx, entry.ref);
  detach_local(tx, entry.ref);
  forget_base(tx, entry.ref);
  touch_directory(tx, at.parent.ref, -subdirectories_in(at));
  return 0;
}

Result link_locally(Location& from, Location& to) {
  Table& table = to.table;
  Handle<Entry> busy;
  {
    Transaction tx{table};
    if (!from.still_holds() || !to.still_holds() || to.is_unverified() || table.state().phase == Phase::over)
      return kRetry;
    const Entry& existing = tx[find(table, to.parent.ref, to.name())];
    if (!existing.lock.is_held() && !existing.directory && existing.on_base != Kind::directory) {
      if (!tx.admit()) return kTableFull;
      const Ref<Entry> entry = find_or_add(tx, to.parent.ref, to.name());
      attach_local(tx, entry, from.node.local.ref);
      tx.edit(from.node.local.ref).writes.create_exclusively();
      tx.edit(from.node.local.ref).relinked_at = sys::file_time();
      touch_directory(tx, to.parent.ref);
      return 0;
    }
    busy = table.handle(find(table, to.parent.ref, to.name()));
  }
  wait_until_unlocked(table, busy);
  const int error = ask(table, RequestType::clear, busy);
  return error != 0 ? error : kRetry;
}

// The tier that holds a file made with O_TMPFILE, if that is what `from` is.
std::optional<uint8_t> tier_of_unnamed(Location& from, int flags) {
  struct stat status {};
  const At path = from.for_kernel();
  const int how = (flags & AT_EMPTY_PATH) | ((flags & AT_SYMLINK_FOLLOW) != 0 ? 0 : AT_SYMLINK_NOFOLLOW);
  if (sys::stat(path.dir, path.path, status, how) != 0 || status.st_nlink != 0) return {};
  const uint64_t device = status.st_dev;
  const Settings& settings = from.table.settings();
  if (!present(from.table, status)) return {};
  for (uint8_t tier = 0; tier < settings.tier_count; ++tier) {
    if (settings.tiers[tier].device == device) return tier;
  }
  return {};
}

long link_at(Location& from, At to, int flags) {
  return on_base(from,
                 [&](At source) { return sys::call(SYS_linkat, source.dir, source.path, to.dir, to.path, flags); });
}

}  // namespace

Result make_directory(Location& at, mode_t mode) {
  if (const Result error = check_new_name(at, true)) return error;
  if (!is_direct(at) && !may_be_shared(at)) {
    const Result result = create_local(at, {.kind = Kind::directory, .mode = mode},
                                       [&](const char* path) -> long { return sys::mkdir(AT_FDCWD, path, mode); });
    if (result != kUseBase) return result;
  }
  return create_on_base(at, [&](At path) -> long { return sys::mkdir(path.dir, path.path, mode); });
}

Result make_symlink(Location& at, const char* target) {
  if (target == nullptr || target[0] == '\0') return target == nullptr ? -EFAULT : -ENOENT;
  if (const Result error = check_new_name(at, false)) return error;
  const auto make = [&](At path) { return sys::call(SYS_symlinkat, target, path.dir, path.path); };
  if (!is_direct(at)) {
    const Result result = create_local(at, {.kind = Kind::symlink}, [&](const char* path) {
      return make({AT_FDCWD, path});
    });
    if (result != kUseBase) return result;
  }
  return create_on_base(at, make);
}

Result make_special(Location& at, FunctionRef<long(At)> make) {
  const Result error = check_new_name(at, false);
  return error != 0 ? error : create_on_base(at, make);
}

Result make_link(Location& from, Location& to, int flags) {
  if (from.managed && from.node.kind == Kind::none) return -ENOENT;
  if (from.managed && from.trailing_slash && from.node.kind != Kind::directory) return -ENOTDIR;
  if (const Result error = to.managed ? check_new_name(to, false) : 0) return error;
  if (const auto tier = !from.managed && to.managed ? tier_of_unnamed(from, flags) : std::nullopt) {
    const Result result = create_local(to, {.kind = Kind::file, .existing_tier = tier}, [&](const char* path) {
      return link_at(from, {AT_FDCWD, path}, flags);
    });
    return result == kUseBase ? -EXDEV : result;
  }
  if (from.managed && crosses_devices(from, to)) return -EXDEV;
  if (from.node.kind == Kind::directory) return -EPERM;
  if (const Result error = hold(from, Purpose::change)) return error;
  if (const Result settled = settle(from)) return settled == kUseBase ? -EXDEV : settled;
  if (const Result error = from.managed ? leave_to_base(from, Change::metadata) : 0) return error;
  if (from.node.local && to.managed) {
    if (is_watched(to) && flush_and_evict(from.table, from.node.entry).error == 0) return kRetry;
    if (const int error = check_base_would_link(from, to)) return error;
    const Result result = link_locally(from, to);
    if (result == 0 && is_direct(to)) pass_on(to);
    return result;
  }
  if (from.node.local) {
    const Reply reply = flush_and_evict(from.table, from.node.entry);
    return reply.error == 0 ? kRetry : reply.stays_local ? -EXDEV : reply.error;
  }
  if (!to.managed) {
    const long result = link_at(from, to.for_kernel(), flags);
    note_outside_change(to.table);
    return result;
  }
  return create_on_base(
      to, [&](At path) { return link_at(from, path, flags); }, from.managed ? &from : nullptr);
}

Result remove_file(Location& at) {
  const Kind kind = at.node.kind;
  if (kind == Kind::none) return -ENOENT;
  if (at.last != Last::name || at.trailing_slash) return kind == Kind::directory ? -EISDIR : -ENOTDIR;
  if (at.is_remote()) return remove_remote(at);
  if (const Result error = kind != Kind::directory ? hold(at, Purpose::change) : 0) return error;
  struct stat status {};
  if (const Result error = check_removable(at, status)) return error;
  if (kind == Kind::directory) return -EISDIR;
  // If the earlier files cannot be flushed, the removal waits for them as a tombstone, and a watcher hears of it late.
  const bool direct = is_direct(at) && (at.node.local || status.st_nlink > 1 || flush_before_giving_up(at) == 0);
  // The other names of a linked file must see the count drop, and lose nothing when it does.
  if (!at.node.local && (direct || status.st_nlink > 1 || kind == Kind::special))
    return remove_now(at, status.st_nlink == 1);
  const Result result = remove_later(at);
  if (result == 0 && (direct || may_be_shared(at))) pass_on(at);
  if (result == 0) await_room_on_base(at.table, at.parent);
  return result;
}

Result remove_directory(Location& at) {
  if (at.last != Last::name) return at.last == Last::dot ? -EINVAL : at.last == Last::dot_dot ? -ENOTEMPTY : -EBUSY;
  if (at.node.kind == Kind::none) return -ENOENT;
  if (at.is_remote()) return -ENOTDIR;
  // Taking a directory sends all that is in it to the base.
  if (at.node.kind == Kind::directory && has_peers(at.table) && !at.is_held) {
    const Result emptiness = check_empty(at);
    if (const Result error = emptiness == 0 || emptiness == -EACCES ? hold(at, Purpose::move_directory) : emptiness)
      return error;
  }
  struct stat status {};
  if (const Result error = check_removable(at, status)) return error;
  if (at.node.kind != Kind::directory) return -ENOTDIR;
  const bool base_will_say =
      at.fresh.is_light && !at.table.read([&] { return has_visible_children(at.table, at.node.entry.ref); });
  const Result emptiness = base_will_say ? 0 : check_empty(at);
  if (emptiness != 0 && emptiness != -EACCES) return emptiness;
  if (at.node.in_tier || (emptiness == 0 && !is_direct(at))) {
    const Result result = remove_later(at);
    if (result == 0 && may_be_shared(at)) pass_on(at);
    return result;
  }
  // Only the base can say whether a directory that we may not read is empty.
  const bool pending = at.table.read([&] {
    const Directory& directory = directory_of(at.table, at.node.entry.ref);
    return (directory.children > 0 && !at.table.state().is_level()) || directory.temporaries > 0;
  });
  if (const int error = pending ? ask(at.table, RequestType::clear, at.node.entry) : 0) return error;
  // This has the mover close the directory, or its watcher would hear of the removal late.
  if (at.table[at.node.entry.ref].is_watched()) ask(at.table, RequestType::watch, at.node.entry);
  return remove_now(at, false);
}

Result check_removable(Location& at, struct stat& status, Ask who) {
  Table& table = at.table;
  if (at.read_only) return -EROFS;
  if (const Result error = check_writable(table, at.parent, at.fresh)) return error;
  if (const Result error = at.node.kind == Kind::file ? release_archive(table, at.parent, at.name()) : 0) return error;
  if (const Result settled = settle(at, Intent::give_up); settled != 0 && settled != kUseBase) return settled;
  // The mover may yet add to the base's file, which is therefore known only by its inode.
  if (is_update(at)) {
    if (Transaction tx{table}; table.alive(at.node.entry)) mark_written_in_place(tx, at.node.entry.ref);
  }
  if (at.node.local) return 0;
  // What the job writes here next may rest on this file, so its own writes to it must be told from another node's.
  const Entry entry = table.read([&] { return table[at.node.entry.ref]; });
  if (entry.was_read && entry.use.is_written() && !is_direct(at) && !may_be_written_elsewhere(table, entry))
    ask(table, RequestType::end_writing, at.node.entry);
  // The tombstone needs the file's version, to spare one that another node puts in its place.
  const bool relies_on_known = entry.was_read || table.read([&] { return is_stable(table, entry); });
  if (const auto known = relies_on_known && at.node.kind == Kind::file ? known_status(at) : std::nullopt) {
    status = *known;
  } else if (const Result error = observe(table, at.parent, at.name(), status, at.fresh.is_light ? Ask::memory : who)) {
    return error == -ENOENT ? kRecheck : error;
  }
  if (S_ISREG(status.st_mode) && status.st_nlink > 1) {
    leave_to_base(table, Identity::of(status), Change::metadata);
    if (Transaction tx{table}; table.alive(at.node.entry)) note_losing_name(tx, at.node.entry.ref);
  } else if (S_ISREG(status.st_mode) && table.state().has_untracked_writes &&
             table.header().changed_inodes.may_have(status.st_ino)) {
    // The job may still be writing it, having opened it by a name that has gone.
    if (Transaction tx{table}; table.alive(at.node.entry)) mark_written_in_place(tx, at.node.entry.ref);
  }
  const uid_t user = table.settings().user;
  const bool protected_by_sticky_bit = table.read([&] {
    const Directory& parent = directory_of(table, at.parent.ref);
    return (parent.mode & S_ISVTX) != 0 && user != 0 && parent.owner != user && status.st_uid != user;
  });
  return protected_by_sticky_bit ? -EPERM : 0;
}

Result check_empty(Location& at) {
  if (const Result error = learn_names(at.table, at.node.entry, at.fresh)) return error;
  return at.table.read([&] { return has_visible_children(at.table, at.node.entry.ref, is_listed); }) ? -ENOTEMPTY : 0;
}

bool crosses_devices(Location& from, Location& to) {
  const uint64_t source = device_of(from);
  const uint64_t target = device_of(to);
  return source != 0 && target != 0 && source != target;
}

void unname(Transaction& tx, Ref<Entry> entry) {
  const Ref<Local> local = tx[entry].local;
  note_giving_up(tx, entry);
  if (!local && tx[entry].origin.is_created() && !tx[entry].state.is_tombstone() && tx[entry].on_base == Kind::file)
    shrink_footprint(tx, tx[entry].version.size);
  if (!local) return;
  if (tx[local].links == 1) {
    shrink_footprint(tx, tx[local].charged);
  } else {
    tx.edit(local).relinked_at = sys::file_time();
    // The base's copy has a link too many until this name goes there, so it must not stand in for ours.
    if (tx[entry].state.is_flushed()) mark_dirty(tx, local, Change::data);
  }
  detach_local(tx, entry);
}

void note_outside_change(Table& table) { ++table.header().outside_changes; }

}  // namespace sea::view
