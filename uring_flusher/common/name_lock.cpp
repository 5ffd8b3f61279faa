#include "uring_flusher/common/name_lock.h"

#include "view/name_locks.h"

namespace sea::mover {

NameLock& NameLock::operator=(NameLock&& other) noexcept {
  std::swap(table_, other.table_);
  std::swap(entry_, other.entry_);
  return *this;
}

NameLock::~NameLock() {
  if (table_ == nullptr) return;
  Transaction tx{*table_};
  release(tx);
}

void NameLock::release(Transaction& tx) {
  if (std::exchange(table_, nullptr) != nullptr && tx.table().alive(entry_)) tx.edit(entry_.ref).lock.release();
}

NameLock try_lock_name(view::Table& table, Handle<Entry> entry) {
  Transaction tx{table};
  if (!table.alive(entry) || tx[entry.ref].lock.is_held()) return {};
  tx.edit(entry.ref).lock.acquire(view::NameLockState::kMoverSlot);
  const Ref<Entry> parent = tx[entry.ref].parent;
  if (parent && !view::directory_of(table, parent).has_movers_changes)
    view::edit_directory(tx, parent).has_movers_changes = true;
  return {table, entry};
}

Task<NameLock> lock_name(Context& context, Handle<Entry> entry) {
  view::Table& table = context.table;
  for (;;) {
    NameLock locked = try_lock_name(table, entry);
    if (locked || !table.read([&] { return table.alive(entry); })) co_return locked;
    const bool job_has_it = table.read([&] { return table[entry.ref].lock.is_held_by_job(); });
    co_await context.loop.sleep(kMillisecond);
    if (job_has_it) co_await release_abandoned_locks(context);
  }
}

// On another thread, since it asks the base. There it uses the table as a process of the job would.
Task<> release_abandoned_locks(Context& context) {
  if (view::has_abandoned_locks(context.table))
    co_await context.loop.call("check a dead process's change",
                               [&] { return view::release_abandoned_locks(context.table), 0; });
  co_return {};
}

}  // namespace sea::mover
