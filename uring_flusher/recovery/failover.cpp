#include "uring_flusher/recovery/failover.h"

#include "table/inode_map.h"
#include "uring_flusher/schedule/plan.h"
#include "view/clients.h"

namespace sea::mover {
namespace {

void restore(Transaction& tx, Ref<Local> ref) {
  if (!tx[ref].moving && !tx[ref].unlocked) return;
  Local& local = tx.edit(ref);
  if (local.unlocked) {
    sys::chmod(AT_FDCWD, view::path_in_tier(tx.table(), tx.table().handle(ref), local.tier, local.kind).c_str(),
               local.true_mode & 07777);
  }
  local.moving = local.unlocked = false;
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
  }
}

}  // namespace

void clean_up_after_dead_mover(view::Table& table) {
  Transaction tx{table};
  for_each_entry(table, {}, [&](Ref<Entry> entry) {
    if (tx[entry].lock_name == view::kMoverLock) tx.edit(entry).lock_name = 0;
    if (tx[entry].written) tx.edit(entry).unsynced = true;  // it may have died before the sync
    if (tx[entry].local) restore(tx, tx[entry].local);
    if (tx[tx[entry].copy].arriving) view::free_cache_file(tx, entry);
    if (tx[entry].copy) restore(tx, tx[entry].copy);
    tx.commit();
  });
  cancel_moves(tx);
}

}  // namespace sea::mover
