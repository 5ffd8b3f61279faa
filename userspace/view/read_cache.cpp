#include "view/read_cache.h"

#include <sys/mman.h>

#include "table/areas.h"
#include "table/copies.h"
#include "table/inode_map.h"
#include "table/rules.h"
#include "view/base_locks.h"
#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/name_locks.h"
#include "view/packs.h"
#include "view/peers.h"
#include "view/resolve/base_path.h"
#include "view/usage.h"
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

// The mover watches over a copy for as long as it may be open, and so must hear of it again once in a while.
void note_use(Location& at, const Local& cached, bool may_stay_open) {
  Table& table = at.table;
  Report& report = table.header().report;
  report.copies_opened.fetch_add(1, std::memory_order_relaxed);  // only a tally
  const bool is_news = may_stay_open && cached.touched_at < at.fresh.call_start - kTrustFor / 2;
  if (cached.source.is_used() && !is_news) return;
  Transaction tx{table};
  // Another process may have made the copy an update meanwhile.
  if (!table.alive(at.node.cache_file) || !tx[at.node.cache_file.ref].source.is_cache()) return;
  Local& copy = tx.edit(at.node.cache_file.ref);
  if (may_stay_open) copy.touched_at = tx.now();
  const bool is_first = !copy.source.is_used();
  if (is_first) use_copy(tx, at.node.cache_file.ref);
  post_read_event(tx, copy.first_name, at.node.cache_file.ref, is_first ? Event::read : Event::reread);
  if (is_first && table.settings().notes_usage) post_input_event(tx, at.node.entry, tx[copy.first_name].version.size);
}

bool is_worth_asking_for(const Location& at) {
  const Table& table = at.table;
  const Entry& entry = table[at.node.entry.ref];
  const Source source = table[entry.cache_file].source;
  if (entry.cache_file && !source.is_stale()) return source.is_filling();
  // Tasks on other nodes may be about to change it, and then to tell this one.
  const bool may_be_shared =
      table.settings().spans_nodes && !is_stable(table, entry) && !is_in_software_tree(table, entry.parent);
  return table.settings().keeps_reads && table.settings().bases[base_of(table, entry.parent)].is_slow &&
         may_be_cached(table, entry) && !may_be_shared;
}

Result open_copy(Location& at, int flags, RequestType request) {
  Table& table = at.table;
  // Only the base can say whether this user may keep its access time.
  if ((flags & O_NOATIME) != 0) return kUseBase;
  // A copy that was begun while another node was writing can have the times of the finished file.
  if (has_peers(table) && (at.whereabouts.place == Whereabouts::on_base ||
                           table.read([&] { return may_be_written_elsewhere(table, table[at.node.entry.ref]); })))
    return kUseBase;
  // A program may ask for this in order to see other nodes' writes at once.
  if ((flags & O_DIRECT) != 0 && (!at.node.cache_file || cache_file_at(at).source.is_speculative()) &&
      !table.read([&] { return is_stable(table, at.parent.ref, at.name()); }))
    return kUseBase;
  if (table.read([&] { return is_worth_asking_for(at); }) && mover_is_alive(table)) {
    ask(table, request, at.node.entry);
    if (!table.read([&] { return at.still_holds(); })) return kRetry;
    at.node.cache_file = table.read([&] { return table.handle(table[at.node.entry.ref].cache_file); });
  }
  const Local cached = cache_file_at(at);
  const bool is_library = request == RequestType::fetch_library;
  if (!is_ready(at, cached) || (is_library && !table.settings().tiers[cached.tier].runs_programs)) return kUseBase;
  Fd file{sys::open(AT_FDCWD, for_job(at, tier_path(at, cached)), flags & ~(O_CREAT | O_DIRECT))};
  // As for a local file, one that is still there after the open will not be evicted.
  if (!file || !is_ready(at, cache_file_at(at))) return kUseBase;
  note_use(at, cached, !is_library);
  // A pass-through looks for the holders only of copies that are marked as used.
  return cached.source.is_used() || is_ready(at, cache_file_at(at)) ? Result{file.release()} : kUseBase;
}

// The group's bits also bound what an ACL can allow.
bool may_write(const Table& table, const Local& cached) {
  const BaseStatus& file = table[table[cached.first_name].status];
  const uid_t user = table.settings().user;
  return user == 0 || (file.mode & (file.owner == user ? S_IWUSR : S_IWGRP | S_IWOTH)) != 0;
}

// Whether a change to the file would be made in its copy: see view/operations/updates.h.
bool can_be_patched(const Table& table, const Entry& entry) {
  const Settings& settings = table.settings();
  const BaseStatus& file = table[entry.status];
  return is_stable(table, entry) && !entry.use.is_opened() && file.links == 1 && file.owner == settings.user &&
         settings.gathers_changes && !settings.spans_nodes && settings.company == Company::none &&
         !settings.has_pack_rule;
}

Handle<Local> copy_with(Table& table, Identity real) {
  const Handle<Local> local = find_local(table, real);
  return table.read([&] { return table.alive(local) && table[local.ref].source.is_cache() ? local : Handle<Local>{}; });
}

// The identity on the base of a file that is a copy, or is there itself.
std::optional<Identity> identity_of_original(Table& table, Identity real) {
  if (const Handle<Local> copy = copy_with(table, real))
    return table.read([&] {
      return Identity{table[copy.ref].shown.device, table[table[copy.ref].first_name].version.inode};
    });
  return root_on(table, real.device) != nullptr && !find_local(table, real) ? std::optional{real} : std::nullopt;
}

void drop_copies(Table& table, Identity real, RequestType request) {
  // The mover looks at this before it completes a copy.
  table.header().changed_inodes.add(real.inode);
  const auto next_copy = [&] {
    return table.read([&] { return table.handle(find_copy(table, real, request != RequestType::drop_for_metadata)); });
  };
  for (Handle<Entry> entry = next_copy(), last; entry && entry != last; last = std::exchange(entry, next_copy())) {
    ask(table, request, entry);
    catch_up(table);
  }
}

RequestType request_before(Change change) {
  return change == Change::metadata ? RequestType::drop_for_metadata : RequestType::drop_cache_file;
}

// FUSE forgets a directory's attributes whenever it is listed, and Python asks for them before each import.
std::optional<struct stat> directory_status(Location& at) {
  Table& table = at.table;
  const Settings& settings = table.settings();
  const bool is_at_rest = table.read([&] { return is_stable(table, at.node.entry.ref); });
  if (is_at_rest ? examine(table, at.node.entry, at.fresh) != 0 : settings.has_direct_rule || settings.spans_nodes)
    return {};
  // Whoever has just got a lock may be about to look for what its last holder left.
  const Nanoseconds since = std::max(at.fresh.since, table.header().last_lock_at.load());
  return table.read([&]() -> std::optional<struct stat> {
    const Entry& entry = table[at.node.entry.ref];
    const Directory& directory = table[entry.directory];
    if (!table.alive(at.node.entry) || !directory.times.are_untouched() || entry.is_watched() ||
        (!is_at_rest && directory.examined_at < since) || directory.sharing == Sharing::busy)
      return {};
    struct stat status {};
    status.st_dev = directory.device;
    status.st_ino = entry.version.inode;
    status.st_mode = directory.mode;
    status.st_nlink = directory.links;
    status.st_uid = directory.owner;
    status.st_gid = directory.group;
    status.st_size = directory.size;
    status.st_blksize = directory.block_size;
    status.st_blocks = directory.blocks;
    status.st_atim = to_timespec(directory.atime);
    status.st_mtim = to_timespec(directory.mtime);
    status.st_ctim = to_timespec(directory.ctime);
    return status;
  });
}

}  // namespace

void use_copy(Transaction& tx, Ref<Local> ref) {
  Local& copy = tx.edit(ref);
  copy.source.use();
  if (!copy.source.is_prefetched()) return;
  Report& report = tx.table().header().report;
  ++report.prefetched_files_used;
  report.prefetched_bytes_used += tx[copy.first_name].version.size;
}

Result open_cache_file(Location& at, int flags) { return open_copy(at, flags, RequestType::fetch); }

Result open_cached_library(Location& at, int flags) {
  const bool may_run =
      at.table.settings().bases[at.table.read([&] { return base_of(at.table, at.parent.ref); })].runs_programs;
  return may_run ? open_copy(at, flags, RequestType::fetch_library) : kUseBase;
}

void show_original(Table& table, struct stat& status) {
  const Identity original = identity_of_original(table, Identity::of(status)).value_or(Identity::of(status));
  status.st_dev = original.device;
  status.st_ino = original.inode;
}

std::optional<struct stat> known_status(Location& at) {
  Table& table = at.table;
  if (at.node.local || at.fresh.since == at.fresh.call_start) return {};
  if (at.node.kind == Kind::directory) return directory_status(at);
  if (!table[at.node.entry.ref].status || at.trailing_slash) return {};
  return table.read([&]() -> std::optional<struct stat> {
    const Entry& entry = table[at.node.entry.ref];
    const bool is_current = table.alive(at.node.entry) && entry.status && !entry.use.is_altered() &&
                            !table[entry.cache_file].source.is_stale() &&
                            !table.header().changed_inodes.may_have(entry.version.inode);
    return is_current ? std::optional{remembered_status(table, entry)} : std::nullopt;
  });
}

bool is_copy_in_service(const Table& table, const Local& cached) {
  return !table.state().passes_through() || !may_write(table, cached);
}

Result leave_to_base(Location& at, Change change) {
  Table& table = at.table;
  const Handle<Entry> entry = at.node.entry;
  if (at.node.local) return fall_back_if_wiped(at);
  if (at.node.kind == Kind::none || at.node.kind == Kind::directory) return 0;
  if (has_packs(table) || !table.read([&] { return table[entry.ref].use.is_altered(); })) {
    Transaction tx{table};
    if (!table.alive(entry)) return kRetry;
    tx.edit(entry.ref).use.alter();
    note_change_below(tx, tx[entry.ref].parent);
  }
  // Its directory may not have been examined, and then the base's device stands in for its own.
  const Identity real = table.read([&] {
    const Entry& name = table[entry.ref];
    return Identity{name.status ? table[name.status].device : table.settings().bases[base_of(table, entry.ref)].device,
                    name.version.inode};
  });
  drop_copies(table, real, request_before(change));
  // One that is on its way has no inode yet.
  if (table.read([&] { return table[table[entry.ref].cache_file].source.is_filling(); }))
    ask(table, request_before(change), entry);
  return 0;
}

void leave_to_base(Table& table, Identity real, Change change) {
  if (const std::optional<Identity> original = identity_of_original(table, real))
    drop_copies(table, *original, request_before(change));
}

void leave_to_base(Table& table, int fd, Change change) {
  if (Identity real; quick_identity(fd, real)) leave_to_base(table, real, change);
}

bool leave_to_base_for_lock(Table& table, int fd) {
  Identity real;
  const std::optional<Identity> original = quick_identity(fd, real) ? identity_of_original(table, real) : std::nullopt;
  if (!original) return false;
  // A lock on a stable file's copy excludes all who matter, if nobody can have the file open by another way.
  const bool is_local = *original != real && table.read([&] {
    const Entry& entry = table[table[local_at(table, real)].first_name];
    return entry.cache_file && is_stable(table, entry) && !entry.use.is_opened() &&
           (can_be_patched(table, entry) || !may_write(table, table[entry.cache_file]));
  });
  table.header().locked_inodes.add(original->inode);
  if (is_local) return false;
  drop_copies(table, *original, RequestType::drop_for_lock);
  return true;
}

bool is_cache_file(Table& table, int fd) {
  Identity real;
  return quick_identity(fd, real) && copy_with(table, real);
}

Fd open_original(Table& table, int fd, int protection, int flags) {
  Identity real;
  const Handle<Local> copy =
      table.header().report.copies_opened != 0 && quick_identity(fd, real) ? copy_with(table, real) : Handle<Local>{};
  if (!copy) return Fd{};
  Handle<Entry> entry;
  uint64_t inode = 0;
  {
    Transaction tx{table};
    if (!table.alive(copy)) return Fd{};
    const Local& cached = tx[copy.ref];
    entry = table.handle(cached.first_name);
    // A private mapping need not show later changes.
    const bool is_shared = (flags & MAP_TYPE) != MAP_PRIVATE;
    const bool stays_right = !is_shared || !may_write(table, cached) || can_be_patched(table, tx[entry.ref]);
    if (stays_right && ((protection & PROT_EXEC) == 0 || table.settings().tiers[cached.tier].runs_programs)) {
      if (is_shared) tx.edit(copy.ref).mapping.map(false);
      return Fd{};
    }
    tx.edit(entry.ref).use.open();
    inode = tx[entry.ref].version.inode;
  }
  for (;; wait_until_still(table, entry)) {
    const Nanoseconds started = sys::now();
    const BasePath path{table, entry};
    Fd file{path.error() != 0
                ? path.error()
                : sys::open(path.at().dir, path.at().path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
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
         !entry.use.is_altered() && !entry.state.is_archive() && !entry.change.in_doubt() && !entry.lock.is_held() &&
         !table.state().writes_through() && !is_in_earshot(table, entry) && !is_data_beside_software(table, entry) &&
         !table.header().changed_inodes.may_have(entry.version.inode) &&
         !is_side_file(table, entry.parent, table[entry.name]) &&
         !(table.settings().has_direct_rule && action_at(table, entry.parent, table[entry.name]) == Action::direct);
}

}  // namespace sea::view
