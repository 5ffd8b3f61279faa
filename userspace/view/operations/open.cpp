#include "view/operations/open.h"

#include <unistd.h>

#include "support/fd.h"
#include "table/areas.h"
#include "table/inode_map.h"
#include "view/base_attributes.h"
#include "view/clients.h"
#include "view/lookup_history.h"
#include "view/operations/attributes.h"
#include "view/operations/create.h"
#include "view/operations/updates.h"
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

bool has(int flags, int flag) { return (flags & flag) == flag; }
bool writes(int flags) { return (flags & O_ACCMODE) != O_RDONLY || has(flags, O_TRUNC); }

void tally(std::atomic<uint64_t>& count) { count.fetch_add(1, std::memory_order_relaxed); }  // orders nothing

// Old kernels' tmpfs refuses O_DIRECT, and the cache it avoids is the point of a tier.
int for_tier(int flags) { return flags & ~O_DIRECT; }

bool still_local(const Location& at) {
  const Table& table = at.table;
  return at.table.read([&] {
    return table.alive(at.node.local) && table[at.node.local.ref].tier == at.node.tier &&
           !table[at.node.local.ref].access.is_moving();
  });
}

Result wait_for_move(const Location& at) {
  const bool moving =
      at.table.read([&] { return at.table.alive(at.node.local) && at.table[at.node.local.ref].access.is_moving(); });
  if (!moving) return kRetry;
  sys::sleep(kMillisecond);
  return ensure_mover(at.table) ? kRetry : -EIO;
}

Result open_local_to_read(Location& at, int flags) {
  Fd file{sys::open(AT_FDCWD, for_job(at, tier_path(at)), for_tier(flags) & ~O_CREAT)};
  // The mover evicts under a lease, which an open either prevents or waits for. So a file that is still
  // local now will stay so, and one that is not may have been opened on its way out.
  if (!still_local(at) || file.get() == -EWOULDBLOCK) return wait_for_move(at);
  return file.get() == -ENOENT ? fall_back_to_base(at) : file.release();
}

// The file is opened and then marked, and the mover reads the mark and then looks for writers. So a flush either finds
// this descriptor, or finds afterwards that the file has changed.
Result open_local_to_write(Location& at, int flags) {
  Table& table = at.table;
  const TierPath path = tier_path(at);
  Fd file{sys::open(AT_FDCWD, path.c_str(), for_tier(flags) & ~(O_CREAT | O_TRUNC))};
  if (!file && (!still_local(at) || file.get() == -EWOULDBLOCK)) return wait_for_move(at);
  if (!file) return file.get() == -ENOENT ? fall_back_to_base(at) : file.get();
  // Truncation takes the permission to write, even for a descriptor that only reads.
  const bool only_reads = (flags & O_ACCMODE) == O_RDONLY;
  if (const Result error = only_reads ? sys::call(SYS_faccessat, AT_FDCWD, path.c_str(), W_OK) : 0)
    return error == -ENOENT ? kRetry : error;

  const SignalsHeld signals;
  Measurements sizes{table};
  if (table.state().last_written != at.node.local) sizes.add_last_written();
  bool is_marked = false;
  if (Transaction tx{table};
      at.still_holds() && table.state().phase != Phase::over && !tx[at.node.local.ref].access.is_moving()) {
    mark_dirty(tx, at.node.local.ref, has(flags, O_TRUNC) ? Change::truncation : Change::data);
    if (!has(flags, O_TRUNC)) tx.edit(at.node.local.ref).writes.reopen();
    sizes.charge(tx);
    tx.edit_state().last_written = at.node.local;
    is_marked = true;
  }
  if (!is_marked) return wait_for_move(at);
  if (!has(flags, O_TRUNC)) return file.release();
  const long error = only_reads ? sys::call(SYS_truncate, descriptor_path(file.get()).c_str(), 0)
                                : sys::call(SYS_ftruncate, file.get(), 0);
  end_truncation(table, at.node.local);
  return error != 0 ? error : file.release();
}

// Jobs that read a file and write it anew, each under a lock, must find each other's version at once.
bool may_be_taking_turns(const Location& at) {
  const Settings& settings = at.table.settings();
  if (at.table.header().last_lock_at == 0 && !settings.has_direct_rule) return false;
  return at.table.read([&] {
    const Entry& entry = at.table[at.node.entry.ref];
    return entry.was_read && !entry.origin.is_created() && !is_stable(at.table, entry);
  });
}

// A lock on a local file keeps out no other job, and nothing tells at the open that one is coming.
bool may_exclude_other_jobs(const Location& at) {
  return at.table.settings().gathers_changes && !is_stable_here(at) && !stays_local(action_at(at));
}

// As in `exec 9> FILE; flock 9`. Such a file is empty, or holds the number of the process that last locked it.
bool seems_to_be_lock_file(const Location& at, const Entry& entry, const struct stat& status) {
  const std::string_view name = at.name();
  const bool is_named_so = name.ends_with(".lock") || name.ends_with(".lck") || name.ends_with(".pid");
  constexpr off_t kLargest = 128;
  return status.st_size <= (is_named_so ? kLargest : 0) && !entry.origin.is_created() && may_exclude_other_jobs(at);
}

// Truncating a file that nothing else depends on is making a new one, which can be done in a tier.
Result replace_with_local(Location& at, int flags) {
  Table& table = at.table;
  const uid_t user = table.settings().user;
  const Entry entry = table.read([&] { return table[at.node.entry.ref]; });
  if (may_be_shared(at)) return kUseBase;
  // But for its watcher, such a file would have been replaced in a tier, and so in order.
  if (is_watched(at) && (!entry.use.is_opened() || (entry.origin.is_created() && entry.was_read))) {
    const int error = flush_before_giving_up(at);
    if (Transaction tx{table}; error == 0 && table.alive(at.node.entry)) note_giving_up(tx, at.node.entry.ref);
    if (error == 0 || entry.use.is_opened()) return error != 0 ? error : kUseBase;
  } else if (entry.use.is_opened() || is_direct(at) || may_be_taking_turns(at)) {
    return kUseBase;
  }
  if (check_writable(table, at.parent, at.fresh) != 0) return kUseBase;
  // Only a directory's owner can put back the times that the mover's rename will change.
  if (user != 0 && table.read([&] { return directory_of(table, at.parent.ref).owner; }) != user) return kUseBase;
  struct stat old {};
  if (observe(table, at.parent, at.name(), old, Ask::server) != 0) return kRecheck;
  if (!S_ISREG(old.st_mode) || old.st_nlink != 1 || old.st_uid != user || (old.st_mode & 07600) != 0600 ||
      seems_to_be_lock_file(at, entry, old))
    return kUseBase;
  std::optional<uint32_t> attributes;
  on_base_whole(at, [&](const char* path) -> long {
    if (sys::call(SYS_faccessat, AT_FDCWD, path, W_OK) == 0) attributes = copy_base_attributes(table, path);
    return 0;
  });
  if (!attributes) return kUseBase;
  return create_local(
      at, {.kind = Kind::file, .replaces = &old, .base_attributes = *attributes},
      [&](const char* path) -> long { return sys::open(AT_FDCWD, path, for_tier(flags) | O_CREAT | O_EXCL, 0600); });
}

Result open_on_base(Location& at, int flags) {
  const bool is_file = at.node.kind == Kind::file && !has(flags, O_PATH);
  if (is_file && writes(flags)) {
    if (const Result error = release_archive(at.table, at.parent, at.name())) return error;
    if (const Result result = open_to_update(at, flags); result != kUseBase) return result;
    if (const Result error = leave_to_base(at)) return error;
    // Another node may have replaced a link on the way, and the file that is written must be the one that is marked.
    if (at.has_followed_link() && own_container() == nullptr) at.kernel_agrees = false;
  } else if (is_file) {
    if (const Result result = open_cache_file(at, flags); result != kUseBase) return result;
  }
  if (is_file && has(flags, O_TRUNC) && (flags & O_ACCMODE) != O_RDONLY && !has(flags, O_APPEND)) {
    if (const Result result = replace_with_local(at, flags); result != kUseBase) return result;
  }
  if (is_file && writes(flags)) await_room_on_base(at.table, at.parent);
  const bool is_new_input = is_file && !writes(flags) && at.table.read([&] {
    return !at.table[at.node.entry.ref].use.is_opened() && !at.table[at.node.entry.ref].origin.is_created();
  });
  if (const Result error = is_file ? note_opened(at, writes(flags)) : 0) return error;
  // The steps above may have taken long, and a truncation cannot be taken back.
  if (is_file && has(flags, O_TRUNC) && !at.table.read([&] { return at.still_holds(); })) return kRetry;
  Fd file{
      static_cast<int>(on_base(at, [&](At path) -> long { return sys::open(path.dir, path.path, flags & ~O_CREAT); }))};
  if (file.get() == -ENOENT) return kRecheck;
  // Had the name become local meanwhile, this might be the mover's copy, where writes would be lost.
  if (is_file && at.table.read([&] { return at.table.alive(at.node.entry) && at.table[at.node.entry.ref].local; }))
    return kRetry;
  // The mover may have taken the mark off, and looked for writers, before this one existed.
  if (file && is_file && writes(flags)) {
    // Or a rename may have led the path to another file than the one that is marked.
    const bool is_that_file = at.table.read(
        [&] { return at.still_holds() && has_stayed_put(at.table, at.node.entry.ref, at.fresh.call_start); });
    if (!is_that_file || note_opened(at, true) != 0) return kRetry;
    leave_to_base(at.table, file.get(), Change::data);
  }
  if (const Result error = file && is_file && !writes(flags) ? note_opened(at, false) : 0) return error;
  if (file && is_new_input) note_input(at.table, at.node.entry, file.get());
  Report& report = at.table.header().report;
  if (file && is_file) tally(writes(flags) ? report.opened_on_base_to_write : report.opened_on_base_to_read);
  return file.release();
}

Result open_beside_update(Location& at, int flags) {
  if (writes(flags)) {
    // The mark tells the mover that a failed sync of the update may have lost these writes too.
    Transaction tx{at.table};
    if (!at.still_holds()) return kRetry;
    mark_written_in_place(tx, at.node.entry.ref);
    tx.edit_state().has_untracked_writes = true;
  }
  return on_base(at, [&](At path) -> long { return sys::open(path.dir, path.path, flags & ~O_CREAT); });
}

// After `touch log`, `>> log` must still append to the file that other nodes share.
bool is_only_touched(const Location& at) {
  struct stat status {};
  return at.table[at.node.local.ref].source.is_touched() && !stays_local(action_at(at)) &&
         sys::stat(AT_FDCWD, tier_path(at).c_str(), status) == 0 && status.st_size == 0;
}

bool reads_what_the_base_has(const Location& at, int flags) {
  if ((flags & O_ACCMODE) == O_WRONLY || (flags & (O_TRUNC | O_PATH)) != 0) return false;
  return !at.node.local || at.table[at.node.entry.ref].state.is_flushed();
}

Result open_directory(Location& at, int flags) {
  if (!has(flags, O_PATH) && (writes(flags) || has(flags, O_CREAT))) return -EISDIR;
  // A directory keeps to its placeholder for as long as it can, so that locks on it go on excluding each other.
  // But a placeholder would not show that it was reached by a read-only path.
  if (at.read_only && at.node.in_tier && require_on_base(at.table, at.node.entry) == 0) return kRecheck;
  if (at.node.local && (at.node.in_tier || (!at.table.state().writes_through() && !at.read_only))) {
    if (const Result result = open_local_to_read(at, flags); result != kUseBase) return result;
  }
  const bool hidden = at.table.read([&] {
    const Directory& directory = directory_of(at.table, at.node.entry.ref);
    return directory.base_mode.is_widened() && (directory.mode & S_IRUSR) == 0;
  });
  return hidden && !has(flags, O_PATH) ? -EACCES : open_on_base(at, flags);
}

Result open_unnamed(Location& at, int flags, mode_t mode) {
  Table& table = at.table;
  if (const Result error = check_writable(table, at.node.entry, at.fresh)) return error;
  const bool needs_base = table.state().writes_through() || table[at.node.entry.ref].is_watched() ||
                          table.read([&] { return is_only_read(table, at.node.entry.ref, {}); });
  if (const auto tier = needs_base ? std::nullopt : tier_with_room(table, 0)) {
    TierPath directory = table.tier_directory(*tier);
    directory << kFilesName;
    Fd file{sys::open(AT_FDCWD, directory.c_str(), for_tier(flags), mode)};
    struct stat status {};
    Inheritance inheritance;
    table.read([&] { return inheritance.read(table, at.node.entry.ref), 0; });
    if (file && inheritance.apply(descriptor_path(file.get()).c_str(), Kind::file, mode) &&
        sys::fstat(file.get(), status) == 0) {
      Transaction tx{table};
      record_orphan(tx, Identity::of(status),
                    {directory_of(table, at.node.entry.ref).device, invent_inode(table, table.new_serial())},
                    at.node.entry);
      return file.release();
    }
  }
  if (const int error = require_on_base(table, at.node.entry)) return error;
  return on_base(at, [&](At path) -> long { return sys::open(path.dir, path.path, flags, mode); });
}

Result create(Location& at, int flags, mode_t mode) {
  if (has(flags, O_DIRECTORY)) return -EINVAL;
  if (const Result error = check_new_name(at, false)) return error;
  // Other nodes may be appending to the same log.
  // Or writing their own parts of it, if it is not truncated. That is how MPI-IO opens a file, and not how mkstemp
  // does.
  const bool is_private = has(flags, O_TRUNC) || (has(flags, O_EXCL) && (mode & 077) == 0);
  const bool shared = (has(flags, O_APPEND) && !stays_local(action_at(at))) ||
                      (!is_private && (may_be_shared(at) || (is_among_peers(at) && !stays_local(action_at(at)))));
  // A file that is made only to be read is about to be locked, as by flock(1).
  const bool is_lock_file = !writes(flags) && may_exclude_other_jobs(at);
  if (!shared && !is_lock_file && !has(flags, kDelayLayout) && !is_made_on_base(at)) {
    const Result result = create_local(
        at,
        {.kind = Kind::file,
         .is_touched = (flags & (O_TRUNC | O_EXCL)) == 0,
         .is_exclusive = has(flags, O_EXCL),
         .mode = mode},
        [&](const char* path) -> long { return sys::open(AT_FDCWD, path, for_tier(flags) | O_EXCL, mode); });
    if (result != kUseBase) return result;
  }
  if (const Result result = shared ? create_to_append(at, flags, mode) : kUseBase; result != kUseBase) return result;
  await_room_on_base(at.table, at.parent);
  // O_EXCL has the client look the name up a second time.
  const bool is_exclusive = has(flags, O_EXCL) || !at.fresh.is_light || stays_local(action_at(at));
  const auto make = [&](At path) -> long {
    return sys::open(path.dir, path.path, is_exclusive ? flags | O_EXCL : flags, mode);
  };
  const Result result = create_on_base(at, make, nullptr, is_exclusive);
  if (result != -EEXIST || has(flags, O_EXCL)) return result;
  return on_base(at, [&](At path) -> long { return sys::open(path.dir, path.path, flags, mode); });
}

}  // namespace

Follow follow_for_open(int flags) {
  if (has(flags, O_CREAT | O_EXCL) && !has(flags, O_PATH)) return Follow::never;
  return has(flags, O_NOFOLLOW) ? Follow::no : Follow::yes;
}

Result open(Location& at, int flags, mode_t mode) {
  if (has(flags, O_PATH)) flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  const Kind kind = at.node.kind;
  if (has(flags, O_CREAT) && at.trailing_slash && at.last == Last::name) return -EISDIR;
  if (kind == Kind::none) return has(flags, O_CREAT) ? create(at, flags, mode) : -ENOENT;
  if (has(flags, O_CREAT | O_EXCL)) return -EEXIST;
  if (at.read_only && writes(flags) && (kind == Kind::file || has(flags, O_TMPFILE))) return -EROFS;
  if (kind == Kind::directory) return has(flags, O_TMPFILE) ? open_unnamed(at, flags, mode) : open_directory(at, flags);
  if (at.trailing_slash || has(flags, O_DIRECTORY)) return -ENOTDIR;
  // Whoever opens a file with O_CREAT only to read it is about to lock it.
  if (writes(flags) || has(flags, O_CREAT)) {
    if (const Result error = hold(at, has(flags, O_TRUNC) ? Purpose::truncate : Purpose::change)) return error;
  }
  if (at.is_remote()) return open_remote(at, flags);
  if (reads_what_the_base_has(at, flags)) note_read(at.table, at.node.entry);
  if (!at.node.local) return open_on_base(at, flags);
  if (is_update(at) && writes(flags)) note_change_in_place(at.table);
  if (is_update(at) && !update_serves(at, flags)) {
    const Result settled = settle(at, has(flags, O_TRUNC) ? Intent::give_up : Intent::use);
    if (settled != kUseBase) return settled != 0 ? settled : kRetry;
    if (at.table[at.node.local.ref].source.is_appending()) return open_beside_update(at, flags);
  }
  if (has(flags, O_APPEND) && !has(flags, O_TRUNC) && is_only_touched(at) &&
      flush_and_evict(at.table, at.node.entry).error == 0)
    return kRecheck;
  // Once it is on the base another node may have it open, so it must keep its inode there.
  if (writes(flags) && may_be_shared(at) &&
      at.table.read([&] { return at.table[at.node.entry.ref].state.is_flushed(); }) &&
      flush_and_evict(at.table, at.node.entry).error == 0)
    return kRecheck;
  tally(at.table.header().report.locals_opened);
  return writes(flags) ? open_local_to_write(at, flags) : open_local_to_read(at, flags);
}

Result note_opened(Location& at, bool for_writing) {
  Table& table = at.table;
  if (at.is_remote()) return hold(at, Purpose::change);
  const bool noted = table.read([&] {
    const Entry& entry = table[at.node.entry.ref];
    return entry.use.is_claimed() && (entry.use.is_unsynced() || !for_writing);
  });
  if (noted) return 0;
  Transaction tx{table};
  if (!at.still_holds()) return kRetry;
  const bool is_first_read =
      !for_writing && !tx[at.node.entry.ref].use.is_opened() && !tx[at.node.entry.ref].origin.is_created();
  if (is_first_read && (table.settings().reads_ahead || table.settings().keeps_reads))
    post_read_event(tx, at.node.entry.ref);
  tx.edit(at.node.entry.ref).use.open();
  if (for_writing) mark_written_in_place(tx, at.node.entry.ref);
  return 0;
}

}  // namespace sea::view
