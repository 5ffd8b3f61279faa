#include "table/inode_map.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "table/tree.h"

namespace sea::view {
namespace {

constexpr uint64_t kInventedInodes = uint64_t{0x15} << 48;
constexpr off_t kDirectorySize = 4096;

uint64_t identity_hash(Identity real) { return ((real.inode + real.device * 0x10001) * 0x9e3779b97f4a7c15) >> 32; }

Ghost& ghost_for(const Table& table, Identity real) {
  auto& ghosts = table.header().ghosts;
  return ghosts[identity_hash(real) % ghosts.size()];
}

void show(struct stat& status, Identity shown) {
  status.st_dev = shown.device;
  status.st_ino = shown.inode;
}

void present_directory(const Directory& directory, struct stat& status) {
  if (directory.held) status.st_mode = directory.mode;
  if (!directory.own_times) return;
  status.st_nlink = directory.links;
  status.st_atim = to_timespec(directory.atime);
  status.st_mtim = to_timespec(directory.mtime);
  status.st_ctim = to_timespec(directory.ctime);
}

void present_local(const Table& table, const Local& local, struct stat& status) {
  show(status, local.shown);
  if (local.unlocked) status.st_mode = local.true_mode;
  if (local.kind == Kind::directory) {
    status.st_size = kDirectorySize;
    status.st_blocks = kDirectorySize / 512;
    present_directory(directory_of(table, local.first_name), status);
    return;
  }
  status.st_nlink = local.links;
  if (local.is_copy) {
    status.st_mode = local.true_mode;
    status.st_uid = local.true_owner;
    status.st_gid = local.true_group;
    status.st_ctim = to_timespec(local.relinked_at);
  }
  if (local.relinked_at > to_nanoseconds(status.st_ctim)) status.st_ctim = to_timespec(local.relinked_at);
}

std::optional<struct stat> presented(const Table& table, struct stat status) {
  const Identity real = Identity::of(status);
  const Ref<Alias> ref = find_alias(table, real);
  const Alias& alias = table[ref];
  if (!ref || (!alias.local && alias.move != Move::none)) {
    const Ghost& ghost = ghost_for(table, real);
    if (status.st_nlink != 0 || ghost.real != real) return {};
    show(status, ghost.shown);
  } else if (alias.local) {
    present_local(table, table[alias.local], status);
  } else {
    status.st_ino = alias.shown_inode;
    if (alias.unlinked && status.st_nlink > 0) --status.st_nlink;
    if (S_ISDIR(status.st_mode) && table.alive(alias.entry)) {
      present_directory(directory_of(table, alias.entry.ref), status);
    } else if (alias.shown_mtime != 0 && to_nanoseconds(status.st_mtim) == alias.stored_mtime) {
      status.st_mtim = to_timespec(alias.shown_mtime);
    }
  }
  return status;
}

void note_device(Header& header, uint64_t device) {
  for (auto& known : header.aliased_devices) {
    if (known == 0) known = device + 1;
    if (known == device + 1) return;
  }
}

}  // namespace

bool may_have_alias(const Table& table, uint64_t device) {
  for (const auto& slot : table.header().aliased_devices) {
    const uint64_t known = slot.load(std::memory_order_relaxed);  // set before any file that needs it is visible
    if (known == 0 || known == device + 1) return known != 0;
  }
  return true;
}

bool present(Table& table, struct stat& status) {
  if (!may_have_alias(table, status.st_dev)) return false;
  const auto shown = table.read([&] { return presented(table, status); });
  if (shown) status = *shown;
  return shown.has_value();
}

uint64_t shown_inode(const Table& table, Identity real) {
  const Ref<Alias> alias = find_alias(table, real);
  return alias ? table[alias].shown_inode : real.inode;
}

uint64_t invent_inode(const Table& table, uint32_t serial) {
  return kInventedInodes | (table.settings().run_id >> 48 << 32) | serial;
}

Ref<Alias> find_alias(const Table& table, Identity real) {
  Ref<Alias> at{table.bucket(table.settings().alias_buckets, identity_hash(real))};
  for (int step = 0; at && step < kLongestChain; ++step, at = table[at].next_in_bucket) {
    if (table[at].real == real) return at;
  }
  return {};
}

Handle<Local> find_local(Table& table, Identity real) {
  if (!may_have_alias(table, real.device)) return {};
  return table.read([&] { return table.handle(table[find_alias(table, real)].local); });
}

Alias& edit_alias(Transaction& tx, Identity real) {
  if (const Ref<Alias> found = find_alias(tx.table(), real)) return tx.edit(found);
  note_device(tx.table().header(), real.device);
  const Ref<Alias> ref = tx.allocate<Alias>();
  Alias& alias = tx.edit(ref);
  alias.real = real;
  alias.shown_inode = real.inode;
  alias.next_in_bucket = {
      std::exchange(tx.edit_bucket(tx.table().settings().alias_buckets, identity_hash(real)), ref.cell)};
  return alias;
}

void remove_alias(Transaction& tx, Identity real) {
  const Ref<Alias> ref = find_alias(tx.table(), real);
  if (!ref) return;
  if (!tx[ref].local && tx[ref].shown_inode != real.inode)
    leave_ghost(tx.table(), real, {real.device, tx[ref].shown_inode});
  const uint32_t buckets = tx.table().settings().alias_buckets;
  Ref<Alias> at{tx.table().bucket(buckets, identity_hash(real))};
  if (at == ref) {
    tx.edit_bucket(buckets, identity_hash(real)) = tx[ref].next_in_bucket.cell;
  } else {
    while (tx[at].next_in_bucket != ref) at = tx[at].next_in_bucket;
    tx.edit(at).next_in_bucket = tx[ref].next_in_bucket;
  }
  tx.release(ref);
}

void leave_ghost(Table& table, Identity real, Identity shown, Handle<Entry> directory, std::string_view name) {
  note_device(table.header(), real.device);
  Ghost& ghost = ghost_for(table, real) = {real, shown, directory};
  if (name.size() < ghost.name.size()) std::copy(name.begin(), name.end(), ghost.name.begin());
}

void describe_ghost(Table& table, Identity real, PathText& out) {
  table.read([&] {
    const Ghost ghost = ghost_for(table, real);
    const bool known = ghost.real == real && table.alive(ghost.directory);
    NameText name{{ghost.name.data(), known ? strnlen(ghost.name.data(), ghost.name.size()) : 0}};
    if (name.size() == 0) (name << "#").number(ghost.real == real ? ghost.shown.inode : real.inode);
    path_of(table, known ? ghost.directory.ref : table.settings().bases[0].root.ref, name.view(), From::root, out);
    return 0;
  });
  out << kDeleted;
}

}  // namespace sea::view
