#include "table/inode_map.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "table/areas.h"
#include "table/tree.h"

namespace sea::view {
namespace {

constexpr uint64_t kInventedInodes = uint64_t{0x15} << 48;

// False for a file that is being discarded, which has already lost its last name.
bool has_name(const Table& table, Ref<Local> ref) {
  const Entry& name = table[table[ref].first_name];
  return ref && (name.local == ref || name.cache_file == ref);
}

uint64_t identity_hash(Identity real) { return ((real.inode + real.device * 0x10001) * 0x9e3779b97f4a7c15) >> 32; }

void note_device(Header& header, uint64_t device) {
  for (auto& known : header.mapped_devices) {
    if (known == 0) known = device + 1;
    if (known == device + 1) return;
  }
}

// The latest in one of the inode map's two arrays with this identity.
template <class Record>
Ref<Record> find_in(const Table& table, uint32_t buckets, Identity real) {
  Ref<Record> at{table.bucket(buckets, identity_hash(real))};
  for (int step = 0; at && step < kLongestChain; ++step, at = table[at].next_in_bucket) {
    if (table[at].real == real) return at;
  }
  return {};
}

template <class Record>
Record& chain(Transaction& tx, uint32_t buckets, Ref<Record> ref, Identity real) {
  note_device(tx.table().header(), real.device);
  Record& record = tx.edit(ref);
  record.real = real;
  record.next_in_bucket = {std::exchange(tx.edit_bucket(buckets, identity_hash(real)), ref.cell)};
  return record;
}

template <class Record>
void unchain(Transaction& tx, uint32_t buckets, Ref<Record> ref) {
  const uint64_t hash = identity_hash(tx[ref].real);
  Ref<Record> at{tx.table().bucket(buckets, hash)};
  if (at == ref) {
    tx.edit_bucket(buckets, hash) = tx[ref].next_in_bucket.cell;
    return;
  }
  while (at && tx[at].next_in_bucket != ref) at = tx[at].next_in_bucket;
  if (at) tx.edit(at).next_in_bucket = tx[ref].next_in_bucket;
}

Ref<OrphanInode>& orphan_bucket(const Table& table, Identity real) {
  auto& buckets = table.header().orphan_buckets;
  return buckets[identity_hash(real) % buckets.size()];
}

// The latest with this identity, or an empty record.
const OrphanInode& orphan_for(const Table& table, Identity real) {
  Ref<OrphanInode> at = orphan_bucket(table, real);
  for (int step = 0; at && table[at].real != real && step < kLongestChain; ++step) at = table[at].next_in_bucket;
  return table[at];
}

void show(struct stat& status, Identity shown) {
  status.st_dev = shown.device;
  status.st_ino = shown.inode;
}

void present_directory(const Directory& directory, struct stat& status) {
  if (directory.base_mode.is_widened()) status.st_mode = directory.mode;
  if (!directory.times.are_own()) return;
  status.st_nlink = directory.links;
  status.st_size = directory.size;
  status.st_atim = to_timespec(directory.atime);
  status.st_mtim = to_timespec(directory.mtime);
  status.st_ctim = to_timespec(directory.ctime);
}

void present_times(const ShownTimes& times, struct stat& status) {
  if (to_nanoseconds(status.st_mtim) != times.stored_mtime) return;
  status.st_mtim = to_timespec(times.mtime);
  if (to_nanoseconds(status.st_ctim) > times.latest_stored_ctime) return;
  status.st_ctim = to_timespec(times.ctime);
  if (times.atime > to_nanoseconds(status.st_atim)) status.st_atim = to_timespec(times.atime);
}

void round_times(Nanoseconds step, struct stat& status) {
  if (step == 1) return;
  for (timespec* time : {&status.st_atim, &status.st_mtim, &status.st_ctim}) time->tv_nsec -= time->tv_nsec % step;
}

void present_local(const Table& table, const Local& local, struct stat& status) {
  show(status, local.shown);
  if (local.access.is_mode_widened()) status.st_mode &= ~S_IRUSR;
  if (local.kind == Kind::directory) {
    status.st_size = kDirectorySize;
    status.st_blocks = kDirectorySize / 512;
    present_directory(directory_of(table, local.first_name), status);
    return;
  }
  status.st_nlink = local.links;
  if (local.source.is_cache()) {
    const BaseStatus& real = table[table[local.first_name].status];
    status.st_nlink = real.links;
    status.st_mode = real.mode;
    status.st_uid = real.owner;
    status.st_gid = real.group;
    status.st_ctim = to_timespec(local.relinked_at);
  }
  if (local.relinked_at > to_nanoseconds(status.st_ctim)) status.st_ctim = to_timespec(local.relinked_at);
}

std::optional<struct stat> presented(const Table& table, struct stat status) {
  const Identity real = Identity::of(status);
  const Ref<Local> local = local_at(table, real);
  const Ref<InodeMapping> ref =
      !local || table[local].has_changed_tier ? find_mapping(table, real) : Ref<InodeMapping>{};
  const InodeMapping& mapping = table[ref];
  if (mapping.times) present_times(table[mapping.times], status);
  if (local) {
    present_local(table, table[local], status);
  } else if (!ref || mapping.move != Move::none) {
    if (status.st_nlink != 0) return {};
    const OrphanInode& orphan = orphan_for(table, real);
    if (orphan.real != real) return {};
    show(status, orphan.shown);
  } else {
    status.st_ino = mapping.shown_inode;
    if (mapping.is_peer_copy) status.st_dev = table.settings().bases[mapping.base].device;
    if (mapping.unlinked && status.st_nlink > 0) --status.st_nlink;
    if (S_ISDIR(status.st_mode) && table.alive(mapping.entry))
      present_directory(directory_of(table, mapping.entry.ref), status);
  }
  round_times(time_step(table, status.st_dev), status);
  return status;
}

}  // namespace

bool may_have_mapping(const Table& table, uint64_t device) {
  for (const auto& slot : table.header().mapped_devices) {
    const uint64_t known = slot.load(std::memory_order_relaxed);  // set before any file that needs it is visible
    if (known == 0 || known == device + 1) return known != 0;
  }
  return true;
}

bool present(Table& table, struct stat& status) {
  if (!may_have_mapping(table, status.st_dev)) return false;
  const auto shown = table.read([&] { return presented(table, status); });
  if (shown) status = *shown;
  return shown.has_value();
}

uint64_t shown_inode(const Table& table, Identity real) {
  const Ref<InodeMapping> mapping = find_mapping(table, real);
  return mapping ? table[mapping].shown_inode : real.inode;
}

uint64_t invent_inode(const Table& table, uint32_t serial) {
  return kInventedInodes | (table.settings().run_id >> 48 << 32) | serial;
}

Ref<InodeMapping> find_mapping(const Table& table, Identity real) {
  return find_in<InodeMapping>(table, table.settings().inode_buckets, real);
}

Ref<Local> local_at(const Table& table, Identity real) {
  return find_in<Local>(table, table.settings().local_buckets, real);
}

Handle<Local> find_local(Table& table, Identity real) {
  if (!may_have_mapping(table, real.device)) return {};
  return table.read([&] { return table.handle(local_at(table, real)); });
}

void map_local(Transaction& tx, Ref<Local> local, Identity real) {
  chain(tx, tx.table().settings().local_buckets, local, real);
}

void unmap_local(Transaction& tx, Ref<Local> local) { unchain(tx, tx.table().settings().local_buckets, local); }

void expect_mapping(Transaction& tx, Ref<Local> local, bool is_expected) {
  if (tx[local].awaits_mapping == is_expected) return;
  tx.edit(local).awaits_mapping = is_expected;
  uint32_t& count = tx.edit_state().locals_awaiting_mappings;
  is_expected ? ++count : --count;
}

InodeMapping& edit_mapping(Transaction& tx, Identity real) {
  if (const Ref<InodeMapping> found = find_mapping(tx.table(), real)) return tx.edit(found);
  InodeMapping& mapping = chain(tx, tx.table().settings().inode_buckets, tx.allocate<InodeMapping>(), real);
  mapping.shown_inode = real.inode;
  return mapping;
}

void remove_mapping(Transaction& tx, Identity real) {
  const Ref<InodeMapping> ref = find_mapping(tx.table(), real);
  if (!ref) return;
  // If a tier is on the base's file system, a local file can get an inode number before the table has recorded that
  // the base gave it up.
  const Ref<Local> local = local_at(tx.table(), real);
  if (has_name(tx.table(), local)) return;
  if (!local && tx[ref].shown_inode != real.inode) record_orphan(tx, real, {real.device, tx[ref].shown_inode});
  unchain(tx, tx.table().settings().inode_buckets, ref);
  if (tx[ref].times) tx.release(tx[ref].times);
  tx.release(ref);
}

bool is_reused(const Table& table, Identity real, Ref<Entry> name) {
  const Handle<Entry> user = table[find_mapping(table, real)].entry;
  return user.ref != name && table.alive(user) && table[user.ref].on_base != Kind::none &&
         table[user.ref].version.inode == real.inode;
}

void release_inode(Transaction& tx, Identity real, Ref<Entry> name) {
  if (!is_reused(tx.table(), real, name)) remove_mapping(tx, real);
}

void show_times(Transaction& tx, Identity real, const ShownTimes& times) {
  InodeMapping& mapping = edit_mapping(tx, real);
  if (!mapping.times) mapping.times = tx.allocate<ShownTimes>();
  tx.edit(mapping.times) = times;
}

void reassign_inode(Transaction& tx, Identity real) {
  InodeMapping& freed = edit_mapping(tx, real);
  freed.shown_inode = invent_inode(tx.table(), tx.table().new_serial());
  if (freed.times) tx.release(std::exchange(freed.times, {}));
}

Ref<ShownTimes> shown_times(const Table& table, Identity real) { return table[find_mapping(table, real)].times; }

void show_stored_ctime(Transaction& tx, Identity real) {
  if (const Ref<ShownTimes> times = shown_times(tx.table(), real)) tx.edit(times).latest_stored_ctime = 0;
}

void show_stored_ctime(Table& table, Identity real) {
  if (table.read([&] { return table[shown_times(table, real)].latest_stored_ctime; }) == 0) return;
  Transaction tx{table};
  show_stored_ctime(tx, real);
}

// Nobody can choose a ctime, so a round one is the file system's doing. A finer step than these could be mere chance.
void learn_time_step(const Table& table, const struct stat& status) {
  const long fraction = status.st_ctim.tv_nsec;
  const auto step = static_cast<int32_t>(fraction == 0 ? kSecond : fraction % kMillisecond == 0 ? kMillisecond : 1);
  for (size_t base = 0; base < roots_of(table).size(); ++base) {
    std::atomic<int32_t>& known = table.header().time_steps[base];
    if (table.settings().bases[base].device == status.st_dev && (known == 0 || step < known)) known = step;
  }
}

Nanoseconds time_step(const Table& table, uint64_t device) {
  for (size_t base = 0; base < roots_of(table).size(); ++base) {
    if (table.settings().bases[base].device == device) return std::max(table.header().time_steps[base].load(), 1);
  }
  return 1;
}

void record_orphan(Transaction& tx, Identity real, Identity shown, Handle<Entry> directory, std::string_view name) {
  constexpr uint32_t kMostOrphans = 16 * kOrphansWorthSweeping;
  if (tx.table().state().orphans >= kMostOrphans || !tx.admit()) return;
  note_device(tx.table().header(), real.device);
  const Ref<OrphanInode> ref = tx.allocate<OrphanInode>();
  const Ref<OrphanInode> next = std::exchange(tx.edit_field(orphan_bucket(tx.table(), real)), ref);
  OrphanInode& orphan = tx.edit(ref) = {next, tx.edit_state().orphans_ever++, real, shown, directory};
  if (name.size() < orphan.name.size()) std::copy(name.begin(), name.end(), orphan.name.begin());
  if (++tx.edit_state().orphans % kOrphansWorthSweeping == 0) tx.ring_later();
}

void sweep_orphans(Table& table, FunctionRef<bool(const OrphanInode&)> is_closed) {
  Transaction tx{table};
  for (Ref<OrphanInode>& first : table.header().orphan_buckets) {
    for (Ref<OrphanInode> previous, at = first; at;) {
      const Ref<OrphanInode> next = tx[at].next_in_bucket;
      if (is_closed(tx[at])) {
        (previous ? tx.edit(previous).next_in_bucket : tx.edit_field(first)) = next;
        --tx.edit_state().orphans;
        tx.release(at);
        tx.commit();
      } else {
        previous = at;
      }
      at = next;
    }
    tx.yield();
  }
}

void describe_orphan(Table& table, Identity real, PathText& out) {
  table.read([&] {
    const OrphanInode orphan = orphan_for(table, real);
    const bool known = orphan.real == real && table.alive(orphan.directory);
    NameText name{{orphan.name.data(), known ? strnlen(orphan.name.data(), orphan.name.size()) : 0}};
    if (name.size() == 0) (name << "#").number(orphan.real == real ? orphan.shown.inode : real.inode);
    path_of(table, known ? orphan.directory.ref : table.settings().bases[0].root.ref, name.view(), From::root, out);
    return 0;
  });
  out << kDeleted;
}

}  // namespace sea::view
