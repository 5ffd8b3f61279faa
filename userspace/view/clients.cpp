#include "view/clients.h"

#include <sched.h>
#include <sys/wait.h>

#include <algorithm>

#include "view/operations/rename.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

constexpr Nanoseconds kLivenessPoll = 100 * kMillisecond;

bool try_hold(ClientSlot& slot) {
  const SignalsHeld signals;
  const int result = pthread_mutex_trylock(&slot.alive);
  if (result == EOWNERDEAD) pthread_mutex_consistent(&slot.alive);
  return result == 0 || result == EOWNERDEAD;
}

void let_go(ClientSlot& slot) {
  const SignalsHeld signals;
  pthread_mutex_unlock(&slot.alive);
}

void release_name_locks(Transaction& tx, ClientSlot& slot) {
  for (const Handle<Entry> locked : slot.name_locks) {
    if (tx.table().alive(locked)) tx.edit(locked.ref).lock_name = 0;
  }
  tx.edit_field(slot.name_locks) = {};
  tx.edit_field(slot.renaming) = 0;
}

// Finishes what the client slot's last holder was doing when it died.
void clean_up_after(Table& table, ClientSlot& slot) {
  if (!slot.name_locks[0]) return;
  const auto [source, target] = slot.name_locks;
  bool renamed = false;
  if (slot.renaming != 0) {
    const BasePath path{table, source};
    struct stat status {};
    renamed = path.error() == 0 && sys::stat(path.at().dir, path.at().path, status) == -ENOENT;
  }
  Transaction tx{table};
  if (renamed && table.alive(source) && table.alive(target) && tx.reserve()) record_rename(tx, source.ref, target.ref);
  for (const Handle<Entry> locked : slot.name_locks) {
    if (table.alive(locked)) tx.edit(locked.ref).checked_at = 0;
  }
  tx.edit_state().distrust_before = tx.now();
  release_name_locks(tx, slot);
}

// Forks twice, with no exit signal, so that the host never learns of a child.
void start_mover(const Table& table) {
  const SignalsHeld signals;
  const long child = sys::call(SYS_clone, 0, 0, 0, 0, 0);
  if (child == 0) {
    if (sys::call(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
      const char* program = table[table.settings().program].data();
      const std::array<const char*, 4> arguments{program, "assist", table.directory().data(), nullptr};
      const std::array<const char*, 1> environment{nullptr};
      sys::call(SYS_execve, program, arguments.data(), environment.data());
    }
    sys::call(SYS_exit_group, 0);
  }
  if (child > 0) sys::call(SYS_wait4, child, nullptr, __WALL, nullptr);
}

bool is_over(Table& table) {
  return table.read([&] { return table.state().phase == Phase::over; });
}

}  // namespace

HeldSlot::HeldSlot(Table& table) : table_{table} {
  auto& client_slots = table.header().client_slots;
  while (!try_hold(client_slots[index_])) {
    if (++index_ < client_slots.size()) continue;
    index_ = 1;
    sys::sleep(kMillisecond);
  }
  clean_up_after(table, slot());
}

HeldSlot::~HeldSlot() { let_go(slot()); }

NameLocks::~NameLocks() {
  if (!slot().name_locks[0]) return;
  Transaction tx{table_};
  release(tx);
}

void NameLocks::add(Transaction& tx, Ref<Entry> entry) {
  tx.edit(entry).lock_name = static_cast<uint8_t>(index_ + 1);
  auto& name_locks = tx.edit_field(slot().name_locks);
  name_locks[name_locks[0] ? 1 : 0] = table_.handle(entry);
}

void NameLocks::intend_rename(Transaction& tx) { tx.edit_field(slot().renaming) = 1; }

void NameLocks::release(Transaction& tx) { release_name_locks(tx, slot()); }

void release_if_abandoned(Table& table, Handle<Entry> entry) {
  const uint8_t lock_name = table.read([&] { return table.alive(entry) ? table[entry.ref].lock_name : uint8_t{0}; });
  if (lock_name == 0) return;
  ClientSlot& holder = table.header().client_slots[(lock_name - 1) % table.header().client_slots.size()];
  if (!try_hold(holder)) return;
  clean_up_after(table, holder);
  {
    Transaction tx{table};
    if (table.alive(entry) && table[entry.ref].lock_name == lock_name) tx.edit(entry.ref).lock_name = 0;
  }
  let_go(holder);
}

void wait_until_unlocked(Table& table, Handle<Entry> entry) {
  for (Nanoseconds pause = kMillisecond / 20;; pause = std::min(pause * 3 / 2, 5 * kMillisecond)) {
    if (table.read([&] { return !table.alive(entry) || table[entry.ref].lock_name == 0; })) return;
    sys::sleep(pause);
    release_if_abandoned(table, entry);
  }
}

bool become_mover(Table& table) {
  auto& client_slots = table.header().client_slots;
  // Others hold the lock for an instant, to see whether anyone does.
  for (int attempt = 0; !try_hold(client_slots[0]); ++attempt) {
    if (attempt == 50) return false;
    sys::sleep(kMillisecond);
  }
  for (size_t index = 1; index < client_slots.size(); ++index) {
    uint32_t taken = ClientSlot::taken;
    client_slots[index].progress.compare_exchange_strong(taken, ClientSlot::asked);  // by a mover that died
    if (!try_hold(client_slots[index])) continue;
    clean_up_after(table, client_slots[index]);
    client_slots[index].progress = ClientSlot::idle;
    let_go(client_slots[index]);
  }
  return true;
}

void resign_as_mover(Table& table) { let_go(table.header().client_slots[0]); }

bool mover_is_alive(Table& table) {
  ClientSlot& mover = table.header().client_slots[0];
  if (!try_hold(mover)) return true;
  let_go(mover);
  return false;
}

bool ensure_mover(Table& table) {
  constexpr int kPolls = 4000;
  for (int poll = 0; poll < kPolls; ++poll) {
    if (mover_is_alive(table)) return true;
    struct stat status {};
    if (is_over(table) || sys::stat(AT_FDCWD, table.directory().data(), status) != 0) return false;
    if (poll % (kPolls / 4) == 0) start_mover(table);
    sys::sleep(5 * kMillisecond);
  }
  return false;
}

int ask(Table& table, RequestType request, Handle<Entry> subject, int64_t amount, std::string_view note) {
  const HeldSlot held{table};
  ClientSlot& slot = held.slot();
  {
    // The mover answers under the lock too, so an answer meant for this client slot's last holder cannot land here.
    Transaction tx{table};
    slot.ticket = table.new_serial();
    slot.request = request;
    slot.subject = subject;
    slot.amount = amount;
    note = after(note, note.size() - std::min(note.size(), slot.note.size() - 1));
    *std::copy(note.begin(), note.end(), slot.note.data()) = '\0';
    slot.progress = ClientSlot::asked;
    tx.ring_later();
  }
  for (uint32_t progress = slot.progress; progress != ClientSlot::answered; progress = slot.progress) {
    if (!ensure_mover(table)) {
      slot.result = is_over(table) ? 0 : -EIO;
      break;
    }
    sys::wait_while(slot.progress, progress, kLivenessPoll);
  }
  slot.progress = ClientSlot::idle;
  return slot.result;
}

}  // namespace sea::view
