#include "table/copies.h"

#include "table/inode_map.h"
#include "table/tree.h"

namespace sea::view {
namespace {

Ref<Local>& first_copy(const Table& table, uint64_t shown) {
  auto& buckets = table.header().copies_by_inode;
  return buckets[(shown * 0x9e3779b97f4a7c15 >> 32) % buckets.size()];
}

}  // namespace

void index_copy(Transaction& tx, Ref<Local> copy) {
  tx.edit(copy).next_copy = std::exchange(tx.edit_field(first_copy(tx.table(), tx[copy].shown.inode)), copy);
}

Ref<Local> detach_copy(Transaction& tx, Ref<Entry> entry) {
  const Ref<Local> copy = std::exchange(tx.edit(entry).cache_file, {});
  const Local& local = tx[copy];
  if (local.source.is_filling()) return copy;
  if (local.source.is_stale()) forget_status(tx, entry);
  if (local.source.is_kept()) tx.edit_state().bytes_kept -= local.charged;
  Ref<Local>& first = first_copy(tx.table(), local.shown.inode);
  Ref<Local> previous;
  for (Ref<Local> at = first; at != copy; at = tx[at].next_copy) previous = at;
  (previous ? tx.edit(previous).next_copy : tx.edit_field(first)) = local.next_copy;
  return copy;
}

Ref<Entry> find_copy(const Table& table, Identity real, bool stale_too) {
  const Identity shown{real.device, shown_inode(table, real)};
  Ref<Local> at = first_copy(table, shown.inode);
  for (int step = 0; at && step < kLongestChain; ++step, at = table[at].next_copy) {
    if (table[at].shown == shown && (stale_too || !table[at].source.is_stale())) return table[at].first_name;
  }
  return {};
}

void remember_status(Transaction& tx, Ref<Entry> entry, const struct stat& status) {
  if (!tx[entry].status) tx.edit(entry).status = tx.allocate<BaseStatus>();
  tx.edit(tx[entry].status) = {status.st_mode,
                               status.st_uid,
                               status.st_gid,
                               static_cast<uint32_t>(status.st_nlink),
                               status.st_blksize,
                               status.st_blocks,
                               status.st_dev,
                               to_nanoseconds(status.st_atim),
                               to_nanoseconds(status.st_ctim)};
}

void forget_status(Transaction& tx, Ref<Entry> entry) {
  if (tx[entry].status) tx.release(std::exchange(tx.edit(entry).status, {}));
}

struct stat remembered_status(const Table& table, const Entry& entry) {
  const BaseStatus& known = table[entry.status];
  struct stat status {};
  status.st_dev = known.device;
  status.st_ino = entry.version.inode;
  status.st_mode = known.mode;
  status.st_nlink = known.links;
  status.st_uid = known.owner;
  status.st_gid = known.group;
  status.st_size = entry.version.size;
  status.st_blksize = static_cast<blksize_t>(known.block_size);
  status.st_blocks = known.blocks;
  status.st_atim = to_timespec(known.atime);
  status.st_mtim = to_timespec(entry.version.mtime);
  status.st_ctim = to_timespec(known.ctime);
  return status;
}

}  // namespace sea::view
