#include "view/read_cache.h"

#include "table/inode_map.h"
#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/name_locks.h"
#include "view/packs.h"
#include "view/resolve/base_path.h"
#include "view/wiped_tier.h"

namespace sea::view {
namespace {

Local cache_file_at(const Location& at) {
  return at.table.read([&] { return at.table.alive(at.node.cache_file) ? at.table[at.node.cache_file.ref] : Local{}; });
}

bool is_ready(const Location& at, const Local& cached) {
  return cached.serial != 0 && !cached.source.is_filling() && !cached.source.is_stale() && !cached.access.is_moving() &&
         at.table.read([&] { return is_copy_in_service(at.table, cached); });
}

TierPath tier_path(const Location& at, const Local& cached) {
  return path_in_tier(at.table, at.node.cache_file, cached.tier, Kind::file);
}

void note_used(Location& at, int fd) {
  struct stat status {};
  sys::fstat(fd, status);
  Transaction tx{at.table};
  if (!at.table.alive(at.node.cache_file) || tx[at.node.cache_file.ref].source.is_used()) return;
  tx.edit(at.node.cache_file.ref).source.use();
  ++at.table.header().report.prefetched_files_used;
  at.table.header().report.prefetched_bytes_used += status.st_size;
  post_read_event(tx, tx[at.node.cache_file.ref].first_name, at.node.cache_file.ref);
  if (at.table.settings().notes_usage) post_input_event(tx, at.node.entry, status.st_size);
}

}  // namespace

Result open_cache_file(Location& at, int flags) {
  if (cache_file_at(at).source.is_filling()) ask(at.table, RequestType::await_cache_file, at.node.entry);
  const Local cached = cache_file_at(at);
  // Only the base can say whether this user may keep its access time.
  if (!is_ready(at, cached) || (flags & O_NOATIME) != 0) return kUseBase;
  Fd file{sys::open(AT_FDCWD, for_job(at, tier_path(at, cached)).c_str(), flags & ~(O_CREAT | O_DIRECT))};
  // As for a local file, one that is still there after the open will not be evicted.
  if (!file || !is_ready(at, cache_file_at(at))) return kUseBase;
  if (cached.source.is_used()) return file.release();
  note_used(at, file.get());
  // A pass-through looks for the holders only of copies that are marked as used.
  return is_ready(at, cache_file_at(at)) ? Result{file.release()} : kUseBase;
}

bool is_copy_in_service(const Table& table, const Local& cached) {
  if (!table.state().passes_through()) return true;
  const Ownership& file = table[cached.ownership];
  const uid_t user = table.settings().user;
  // The group's bits also bound what an ACL can allow.
  return user != 0 && (file.mode & (file.owner == user ? S_IWUSR : S_IWGRP | S_IWOTH)) == 0;
}

// A guessed copy does not speak for the file, whose owner and mode may have changed since.
Result inspect_cache_file(Location& at, FunctionRef<long(At)> use) {
  const Local cached = cache_file_at(at);
  if (!is_ready(at, cached) || cached.source.is_speculative()) return kUseBase;
  const long result = use({AT_FDCWD, tier_path(at, cached).c_str()});
  return result >= 0 && is_ready(at, cache_file_at(at)) ? result : kUseBase;
}

Result leave_to_base(Location& at) {
  Table& table = at.table;
  const Handle<Entry> entry = at.node.entry;
  if (at.node.local) return fall_back_if_wiped(at);
  if (at.node.kind != Kind::file) return 0;
  if (!has_packs(table) &&
      table.read([&] { return !table[entry.ref].use.is_unused() && !table[entry.ref].cache_file; }))
    return 0;
  {
    Transaction tx{table};
    if (!table.alive(entry)) return kRetry;
    tx.edit(entry.ref).use.alter();
    note_change_below(tx, tx[entry.ref].parent);
    if (!tx[entry.ref].cache_file) return 0;
  }
  ask(table, RequestType::drop_cache_file, entry);
  catch_up(table);
  return 0;
}

Handle<Entry> cache_file_on(Table& table, int fd) {
  Identity real;
  if (table.header().report.files_prefetched == 0 || !quick_identity(fd, real)) return {};
  const Handle<Local> local = find_local(table, real);
  return table.read([&] {
    return table.alive(local) && table[local.ref].source.is_cache() ? table.handle(table[local.ref].first_name)
                                                                    : Handle<Entry>{};
  });
}

void exchange_for_original(Table& table, int fd) {
  const Handle<Entry> entry = cache_file_on(table, fd);
  if (!entry) return;
  ask(table, RequestType::drop_cache_file, entry);
  catch_up(table);
}

Fd open_original(Table& table, int fd) {
  const Handle<Entry> entry = cache_file_on(table, fd);
  if (!entry) return Fd{};
  uint64_t inode = 0;
  {
    Transaction tx{table};
    if (!table.alive(entry) || !tx[entry.ref].cache_file) return Fd{};
    tx.edit(entry.ref).use.open();
    inode = tx[entry.ref].version.inode;
  }
  for (;; wait_until_still(table, entry)) {
    const Nanoseconds started = sys::now();
    const BasePath path{table, entry};
    Fd file{path.error() != 0
                ? path.error()
                : sys::open(path.at().dir, path.at().path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    Identity real;
    if (file && quick_identity(file.get(), real) && real.inode == inode) return file;
    const bool renamed = table.read([&] {
      return table.alive(entry) &&
             (table[entry.ref].checked_at >= started || !has_stayed_put(table, entry.ref, started));
    });
    if (!renamed) return Fd{};
  }
}

bool may_be_cached(const Table& table, const Entry& entry) {
  return entry.on_base == Kind::file && !entry.local && !entry.state.is_tombstone() && !entry.origin.is_created() &&
         entry.use.is_unused() && !entry.state.is_archive() && !entry.change.in_doubt() && !entry.lock.is_held() &&
         !table.state().writes_through() && !is_in_earshot(table, entry);
}

}  // namespace sea::view
