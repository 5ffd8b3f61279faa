#include "uring_flusher/recovery/failover.h"

#include "table/inode_map.h"
#include "uring_flusher/common/lookups.h"

namespace sea::mover {
namespace {

void restore(Transaction& tx, Ref<Local> ref, std::vector<Handle<Local>>& widened) {
  if (tx[ref].access.is_moving()) tx.edit(ref).access.end_move();
  if (tx[ref].access.is_mode_widened()) widened.push_back(tx.table().handle(ref));
}

void restore_mode(view::Table& table, Handle<Local> handle) {
  const std::optional<Local> local = read_local(table, handle);
  if (!local || !local->access.is_mode_widened()) return;
  const view::TierPath path = view::path_in_tier(table, handle, local->tier, local->kind);
  struct stat status {};
  if (sys::stat(AT_FDCWD, path.c_str(), status) == 0)
    sys::chmod(AT_FDCWD, path.c_str(), status.st_mode & 07777 & ~S_IRUSR);
  if (Transaction tx{table}; table.alive(handle)) tx.edit(handle.ref).access.restore_mode();
}

// A move that had not finished never happened. Holders of one that had are served when they ask.
void cancel_moves(Transaction& tx) {
  const view::Table& table = tx.table();
  if (table.header().migrations_open == 0) return;
  for (uint32_t bucket = 0; bucket <= table.settings().bucket_mask; ++bucket) {
    for (Ref<view::InodeMapping> at{table.bucket(table.settings().inode_buckets, bucket)}; at;
         at = tx[at].next_in_bucket) {
      if (tx[at].move == view::Move::under_way) tx.edit(at).move = view::Move::none;
      tx.commit();
    }
    tx.yield();
  }
}

}  // namespace

void clean_up_after_dead_mover(view::Table& table) {
  std::vector<Handle<Local>> widened;
  {
    Transaction tx{table};
    view::walk(tx, {}, [&](Ref<Entry> ref) {
      const Entry& entry = tx[ref];
      if (entry.lock.is_held_by(view::NameLockState::kMoverSlot)) tx.edit(ref).lock.release();
      if (entry.use.is_written()) tx.edit(ref).use.write();  // it may have died before the sync
      if (tx[entry.cache_file].source.is_filling()) view::free_cache_file(tx, ref);
      restore(tx, entry.local ? entry.local : entry.cache_file, widened);
    });
    cancel_moves(tx);
  }
  for (const Handle<Local> local : widened) restore_mode(table, local);
}

}  // namespace sea::mover
