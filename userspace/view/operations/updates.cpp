#include "view/operations/updates.h"

#include <sys/resource.h>

#include "table/areas.h"
#include "table/copies.h"
#include "table/inode_map.h"
#include "table/rules.h"
#include "view/base_locks.h"
#include "view/clients.h"
#include "view/lookup_history.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/operations/create.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/space.h"

namespace sea::view {
namespace {

// A small change to a larger file must not fetch it.
constexpr int64_t kLargestStablePatched = 32 << 20;
constexpr int64_t kLargestPatched = 8 << 20;

bool only_appends(int flags) { return (flags & (O_ACCMODE | O_APPEND | O_TRUNC | O_PATH)) == (O_WRONLY | O_APPEND); }

// Past such a limit, a copy would raise a signal that the job's own writes have yet to earn.
bool has_size_limit() {
  rlimit limit{};
  return sys::call(SYS_prlimit64, 0, RLIMIT_FSIZE, nullptr, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

bool may_gather(const Location& at) {
  Table& table = at.table;
  return table.settings().gathers_changes && !has_packs(table) && !table.settings().spans_nodes &&
         !is_among_peers(at) && !is_direct(at) && !stays_local(action_at(at)) &&
         (!may_be_guarded(table) || is_stable_here(at)) &&
         table.read([&] { return table.settings().bases[base_of(table, at.parent.ref)].is_slow; }) && !has_size_limit();
}

bool needs_base(int flags) { return (flags & (O_DSYNC | O_DIRECT | O_TRUNC)) != 0; }

// Fetching a file in order to change it is a bet on more changes. The job's changes so far pay for it, each with the
// bytes that cross a link in a small part of its time, and the run may be in debt by one file.
constexpr int64_t kCreditForAChange = 64 << 10;
bool can_afford_to_fetch(Table& table, int64_t size, bool stable) {
  constexpr int64_t kMostDebt = 1 << 20;
  std::atomic<int64_t>& credit = table.header().patching_credit;
  if (size > credit + (stable ? kLargestStablePatched : kMostDebt) && size > kCreditForAChange) return false;
  credit -= size;
  return true;
}

// The job has locked or mapped this stable file's copy, and counts on its changes being made there.
bool is_tied_to_copy(const Location& at, const Entry& entry) {
  return at.table[at.node.cache_file.ref].mapping.ever_mapped() ||
         at.table.header().locked_inodes.may_have(entry.version.inode);
}

// The mover must be able to open it, and a local file to look like it.
bool is_plain_and_own(const Table& table, const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_nlink == 1 && status.st_uid == table.settings().user &&
         (status.st_mode & 07600) == 0600;
}

bool copy_bytes(int from, int to, int64_t size) {
  for (off_t done = 0; done < size;) {
    if (sys::call(SYS_sendfile, to, from, &done, size - done) <= 0) return false;
  }
  return true;
}

bool set_times(int fd, const struct stat& status) {
  const std::array<timespec, 2> times{status.st_atim, status.st_mtim};
  return sys::call(SYS_utimensat, fd, nullptr, times.data(), 0) == 0;
}

// It appears whole, since another thread may be making the same one.
bool keep_original(Table& table, uint32_t serial, uint8_t tier, const char* copy, int64_t size) {
  const TierPath path = original_of(table, serial, tier);
  TierPath draft = path;
  (draft << "-").number(table.new_serial());
  const Fd from{sys::open(AT_FDCWD, copy, O_RDONLY | O_CLOEXEC)};
  const Fd to{sys::open(AT_FDCWD, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  const bool is_whole = from && to && copy_bytes(from.get(), to.get(), size);
  const long linked = is_whole ? sys::call(SYS_linkat, AT_FDCWD, draft.c_str(), AT_FDCWD, path.c_str(), 0) : -EIO;
  sys::unlink(AT_FDCWD, draft.c_str());
  return linked == 0 || linked == -EEXIST;
}

Result begin_appending(Location& at, int flags, const struct stat& old) {
  return create_local(
      at, {.kind = Kind::file, .replaces = &old, .gathers = Gathers::appends}, [&](const char* path) -> long {
        Fd file{sys::open(AT_FDCWD, path, flags | O_CREAT | O_EXCL, 0600)};
        if (!file || (sys::call(SYS_ftruncate, file.get(), old.st_size) == 0 && set_times(file.get(), old)))
          return file.release();
        return sys::unlink(AT_FDCWD, path), -EIO;
      });
}

Result begin_patching(Location& at, int flags, const struct stat& old) {
  Table& table = at.table;
  const auto fill = [&](const char* path) {
    const Fd to{sys::open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
    const Fd from{static_cast<int>(
        on_base(at, [](At real) -> long { return sys::open(real.dir, real.path, O_RDONLY | O_CLOEXEC); }))};
    struct stat now {};
    return from && to && sys::fstat(from.get(), now) == 0 && Version::of(now).matches(Version::of(old)) &&
           copy_bytes(from.get(), to.get(), old.st_size) && set_times(to.get(), old);
  };
  return create_local(at, {.kind = Kind::file, .replaces = &old, .gathers = Gathers::patches},
                      [&](const char* path) -> long {
                        if (fill(path) && keep_original(table, local_at_path(table, path).serial, 0, path, old.st_size))
                          return sys::open(AT_FDCWD, path, flags);
                        return sys::unlink(AT_FDCWD, path), -EIO;
                      });
}

// The copy itself becomes the update, so whoever has it open, locked or mapped sees the changes.
Result patch_copy(Location& at, const struct stat& old) {
  Table& table = at.table;
  const Handle<Local> copy = at.node.cache_file;
  const TierPath path = path_in_tier(table, copy, table[copy.ref].tier, Kind::file);
  if (sys::call(SYS_fchownat, AT_FDCWD, path.c_str(), -1, old.st_gid, 0) != 0 ||
      !keep_original(table, copy.serial, table[copy.ref].tier, path.c_str(), old.st_size))
    return table.alive(copy) ? kUseBase : kRetry;
  sys::chmod(AT_FDCWD, path.c_str(), old.st_mode & 07777);
  Transaction tx{table};
  const Entry& entry = tx[at.node.entry.ref];
  if (!at.still_holds() || entry.cache_file != copy.ref || !table.alive(copy) || entry.lock.is_held() ||
      !tx[copy.ref].access.is_still())
    return kRetry;
  if (!tx.admit() || table.state().writes_through() || entry.use.is_opened()) return kUseBase;
  detach_copy(tx, at.node.entry.ref);
  begin_update(tx, copy.ref, {});
  attach_update(tx, at.node.entry.ref, copy.ref);
  ++tx.edit_state().locals;
  charge(tx, copy.ref, old);
  return kRetry;
}

// A file that the job has opened on the base can be gathered again once the mover has found that nobody holds it. That
// is worth a look at /proc only if the job keeps opening it.
bool is_free_of_holders(Location& at) {
  Table& table = at.table;
  const auto use = [&] { return table.read([&] { return table[at.node.entry.ref].use; }); };
  if (!use().is_opened()) return true;
  if (use().is_often_reopened())
    return ask(table, RequestType::review_holders, at.node.entry) == 0 && !use().is_opened();
  if (Transaction tx{table}; table.alive(at.node.entry)) tx.edit(at.node.entry.ref).use.count_reopening();
  return false;
}

// The job has made the file and is giving it up before any other node can have seen it.
bool take_over(Table& table, Handle<Local> handle) {
  Transaction tx{table};
  if (!table.alive(handle) || !tx[handle.ref].update) return true;
  const Entry& name = tx[tx[handle.ref].first_name];
  if (name.may_be_on_base() || name.lock.is_held() || tx[handle.ref].flushes.ever_flushed()) return false;
  Local& local = tx.edit(handle.ref);
  tx.release(std::exchange(local.update, {}));
  local.source.take_over();
  // Other nodes may be about to append to a file of this name, and the flush must then keep theirs too.
  note_miss(table, tx[name.name]);
  mark_dirty(tx, handle.ref, Change::data);
  return true;
}

Result send_to_base(Table& table, Handle<Entry> entry, Handle<Local> local) {
  const Reply reply = flush_and_evict(table, entry);
  catch_up(table);
  if (!reply.stays_local) return reply.error != 0 ? reply.error : kRetry;
  Transaction tx{table};
  if (!table.alive(local) || !tx[local.ref].update) return kRetry;
  tx.edit(tx[local.ref].update).is_shared = true;
  return kUseBase;
}

// The second time that the job needs an update settled for its own use, it is likely to go on so.
void note_read_back(Table& table, Handle<Entry> entry) {
  const uint64_t inode = table.read([&] { return table.alive(entry) ? table[entry.ref].version.inode : 0; });
  Header& header = table.header();
  (header.settled_once.may_have(inode) ? header.settled_twice : header.settled_once).add(inode);
}

}  // namespace

Result create_to_append(Location& at, int flags, mode_t mode) {
  // With O_EXCL it may be a lock.
  if (!only_appends(flags) || (flags & O_EXCL) != 0 || needs_base(flags) || !may_gather(at)) return kUseBase;
  return create_local(at, {.kind = Kind::file, .mode = mode, .gathers = Gathers::appends},
                      [&](const char* path) -> long {
                        Fd file{sys::open(AT_FDCWD, path, flags | O_EXCL, mode)};
                        struct stat status {};
                        if (!file || (sys::fstat(file.get(), status) == 0 && is_plain_and_own(at.table, status)))
                          return file.release();
                        return sys::unlink(AT_FDCWD, path), -EACCES;
                      });
}

Result open_to_update(Location& at, int flags) {
  Table& table = at.table;
  note_change_in_place(table);
  if ((needs_base(flags) && !at.node.cache_file) || !may_gather(at)) return kUseBase;
  const Entry entry = table.read([&] { return table[at.node.entry.ref]; });
  const bool stable = is_stable_here(at);
  const bool has_copy = stable && at.node.cache_file && !table[at.node.cache_file.ref].source.is_filling();
  const bool is_tied = has_copy && is_tied_to_copy(at, entry);
  if (!is_tied && needs_base(flags)) return kUseBase;
  if (!is_tied && has_copy && room_in(table, table[at.node.cache_file.ref].tier) < entry.version.size) return kUseBase;
  // Each reading would cost a sending, which is dearer than an append on the base. A whole copy can serve both.
  const bool is_read_back = table.header().settled_twice.may_have(entry.version.inode);
  if (is_read_back && !stable) return kUseBase;
  const bool appends = only_appends(flags) && !has_copy && !is_read_back;
  const int64_t largest = appends || has_copy ? INT64_MAX : stable ? kLargestStablePatched : kLargestPatched;
  // A lock on the base excludes other nodes, and one on a local file would not.
  if (entry.version.size > largest || entry.state.is_archive() ||
      (!stable && table.header().locked_inodes.may_have(entry.version.inode)))
    return kUseBase;
  // Whether the job will lock or map a file that it opens for the first time is not known.
  if (!stable && !appends && (!entry.use.is_opened() || (flags & O_APPEND) != 0)) return kUseBase;
  if (!is_free_of_holders(at)) return kUseBase;
  std::optional<struct stat> old = stable ? known_status(at) : std::nullopt;
  if (!old && observe(table, at.parent, at.name(), old.emplace(), Ask::server) != 0) return kRecheck;
  const auto may_write = [](At real) { return sys::call(SYS_faccessat, real.dir, real.path, W_OK); };
  if (!is_plain_and_own(table, *old) || old->st_size > largest || on_base(at, may_write) != 0) return kUseBase;
  if (has_copy) return patch_copy(at, *old);
  if (!appends &&
      (room_in(table, 0) / 4 < old->st_size || (old->st_size > 1 << 20 && old->st_blocks * 1024 < old->st_size) ||
       !can_afford_to_fetch(table, old->st_size, stable)))
    return kUseBase;
  if (const Result error = leave_to_base(at)) return error;
  return appends ? begin_appending(at, flags, *old) : begin_patching(at, flags, *old);
}

void note_change_in_place(Table& table) {
  constexpr int64_t kMostCredit = 4 * kLargestStablePatched;
  std::atomic<int64_t>& credit = table.header().patching_credit;
  if (credit.load(std::memory_order_relaxed) < kMostCredit) credit += kCreditForAChange;  // only a tally
}

bool is_update(const Location& at) { return at.node.local && at.table[at.node.local.ref].update; }

bool update_serves(const Location& at, int flags) {
  const Table& table = at.table;
  return at.table.read([&] {
    const Local& local = table[at.node.local.ref];
    const Entry& entry = table[at.node.entry.ref];
    const bool stable = is_stable(table, entry);
    if (!stable && may_be_guarded(table)) return false;
    if (local.source.is_appending() && (flags & O_PATH) == 0) return only_appends(flags);
    if (stable && (local.source.is_patching() || !table[local.update].is_shared)) return true;
    // While the job has it open, only the mover's sending shows what other nodes have done.
    const Nanoseconds as_of = std::max(entry.checked_at, entry.state.is_flushed() ? 0 : local.touched_at);
    return !table[local.update].is_shared && as_of >= at.fresh.call_start - kTrustFor &&
           (flags & (O_TRUNC | O_APPEND)) == 0;
  });
}

Result settle(Location& at, Intent intent) {
  if (!is_update(at)) return 0;
  if (intent == Intent::give_up && take_over(at.table, at.node.local)) return kRetry;
  const Result result = send_to_base(at.table, at.node.entry, at.node.local);
  if (intent == Intent::use) note_read_back(at.table, at.node.entry);
  return result;
}

Handle<Entry> settle(Table& table, int fd, DescriptorUse use) {
  Identity real;
  const Handle<Local> local =
      table.settings().gathers_changes && quick_identity(fd, real) ? find_local(table, real) : Handle<Local>{};
  if (!local || !table[local.ref].update) return {};
  const Handle<Entry> entry = table.read([&] {
    const Local& file = table[local.ref];
    const bool stable = is_stable(table, table[file.first_name]);
    const bool serves =
        file.source.is_patching() && (use == DescriptorUse::resize || (stable && use != DescriptorUse::metadata));
    return table.alive(local) && !serves ? table.handle(file.first_name) : Handle<Entry>{};
  });
  if (!entry) return {};
  const Result result = send_to_base(table, entry, local);
  if (use == DescriptorUse::lock || use == DescriptorUse::map)
    table.header().locked_inodes.add(table[entry.ref].version.inode);
  return result == kRetry ? Handle<Entry>{} : entry;
}

}  // namespace sea::view
