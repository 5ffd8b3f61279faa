#include "view/name_locks.h"

#include "support/backoff.h"
#include "view/operations/rename.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

void add_lock(Transaction& tx, size_t index, Ref<Entry> entry) {
  tx.edit(entry).lock.acquire(index);
  auto& locks = tx.edit_field(tx.table().header().client_slots[index].name_locks);
  if (!locks[0]) ++tx.edit_state().slots_with_locks;
  locks[locks[0] ? 1 : 0] = tx.table().handle(entry);
}

void record_intent(Transaction& tx, ClientSlot& slot) {
  tx.edit_field(slot.is_renaming) = true;
  tx.edit_field(slot.rename_record) = write_journal(tx, slot.name_locks[0], slot.name_locks[1]);
}

void release_locks_of(Transaction& tx, ClientSlot& slot) {
  for (const Handle<Entry> locked : slot.name_locks) {
    if (tx.table().alive(locked)) tx.edit(locked.ref).lock.release();
  }
  if (slot.name_locks[0]) --tx.edit_state().slots_with_locks;
  tx.edit_field(slot.name_locks) = {};
  if (!slot.is_renaming) return;
  tx.edit_field(slot.is_renaming) = false;
  erase_from_journal(tx, std::exchange(tx.edit_field(slot.rename_record), 0));
}

// Calls `use` on each slot that has name locks and no living holder.
void for_each_abandoned_slot(Table& table, FunctionRef<void(ClientSlot&)> use) {
  if (table.read([&] { return table.state().slots_with_locks; }) == 0) return;
  for (ClientSlot& slot : table.header().client_slots) {
    const auto has_locks = [&] { return static_cast<bool>(slot.name_locks[0]); };
    if (!table.read(has_locks) || !try_hold(slot)) continue;
    if (table.read(has_locks)) use(slot);
    let_go(slot);
  }
}

}  // namespace

NameLocks::~NameLocks() {
  if (!held_.slot().name_locks[0]) return;
  Transaction tx{table_};
  release(tx);
}

void NameLocks::add(Transaction& tx, Ref<Entry> entry) { add_lock(tx, held_.index(), entry); }

void NameLocks::intend_rename(Transaction& tx) { record_intent(tx, held_.slot()); }

void NameLocks::release(Transaction& tx) { release_locks_of(tx, held_.slot()); }

Ref<Entry> locked_ancestor(const Table& table, Ref<Entry> entry) {
  for (int step = 0; entry && step < kLongestChain; ++step, entry = table[entry].parent) {
    if (table[entry].lock.is_held_by_job()) return entry;
  }
  return {};
}

void wait_until_unlocked(Table& table, Handle<Entry> entry) {
  for (Backoff backoff{kMillisecond / 20, 2 * kMillisecond};;) {
    const NameLockState lock = table.read([&] { return table.alive(entry) ? table[entry.ref].lock : NameLockState{}; });
    if (!lock.is_held()) return;
    backoff.wait();
    ClientSlot& holder = table.header().client_slots[lock.slot()];
    if (!try_hold(holder)) continue;
    release_abandoned_locks(table, holder);
    // The mover's slot does not list its locks.
    if (Transaction tx{table}; table.alive(entry) && tx[entry.ref].lock.is_held_by(lock.slot()))
      tx.edit(entry.ref).lock.release();
    let_go(holder);
  }
}

void wait_until_still(Table& table, Handle<Entry> entry) {
  wait_until_unlocked(table, table.read([&] {
    return table.alive(entry) ? table.handle(locked_ancestor(table, entry.ref)) : Handle<Entry>{};
  }));
}

bool was_renamed(Table& table, Handle<Entry> source, Handle<Entry> target) {
  const auto [moving, replaced] = table.read([&] { return std::pair{table[source.ref], table[target.ref]}; });
  const auto look = [&](Handle<Entry> entry, struct stat& status) {
    const BasePath path{table, entry};
    if (path.error() != 0) return path.error();
    // The base has just failed once, and a wrong guess would put the job's files under the old name.
    constexpr int kMostLooks = 4;
    int error = -EIO;
    for (int looks = 0; looks < kMostLooks && is_in_doubt(error); ++looks)
      error = sys::stat(path.at().dir, path.at().path, status);
    return error;
  };
  const auto is_it = [&, &moving = moving](const struct stat& status) {
    return kind_of(status.st_mode) == moving.on_base &&
           (status.st_ino == moving.version.inode || moving.version.matches(Version::of(status)));
  };
  struct stat left {};
  struct stat arrived {};
  const int error = look(source, left);
  if ((error == 0 && is_it(left)) || look(target, arrived) != 0) return false;
  // Some file systems renumber their inodes, and a directory has no other mark.
  return is_it(arrived) || (error == -ENOENT && S_ISDIR(arrived.st_mode) && moving.on_base == Kind::directory &&
                            replaced.on_base == Kind::none);
}

Ref<Entry> locked_below(const Table& table, Ref<Entry> top) {
  for (const ClientSlot& slot : table.header().client_slots) {
    if (table.state().slots_with_locks == 0) break;
    for (const Handle<Entry> locked : slot.name_locks) {
      if (table.alive(locked) && is_ancestor_or_self(table, top, locked.ref)) return locked.ref;
    }
  }
  return {};
}

void record_abandoned_rename(Transaction& tx, size_t slot, Ref<Entry> source, Ref<Entry> target) {
  add_lock(tx, slot, source);
  add_lock(tx, slot, target);
  record_intent(tx, tx.table().header().client_slots[slot]);
}

bool has_abandoned_locks(Table& table) {
  bool found = false;
  for_each_abandoned_slot(table, [&](ClientSlot&) { found = true; });
  return found;
}

void release_abandoned_locks(Table& table) {
  for_each_abandoned_slot(table, [&](ClientSlot& slot) { release_abandoned_locks(table, slot); });
}

void release_abandoned_locks(Table& table, ClientSlot& slot) {
  // The holder may have died inside a transaction, which a read waits to see rolled back.
  if (!table.read([&] { return slot.name_locks[0]; })) return;
  const auto [source, target] = slot.name_locks;
  const bool renamed = slot.is_renaming && was_renamed(table, source, target);
  Transaction tx{table};
  if (renamed && table.alive(source) && table.alive(target) && tx.reserve()) record_rename(tx, source.ref, target.ref);
  for (const Handle<Entry> locked : slot.name_locks) {
    if (table.alive(locked)) forget_outcome(tx, locked.ref);
  }
  release_locks_of(tx, slot);
}

}  // namespace sea::view
