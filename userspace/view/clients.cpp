#include "view/clients.h"

#include <sched.h>
#include <sys/wait.h>

#include <algorithm>

#include "support/backoff.h"
#include "table/transaction.h"
#include "view/client_slot.h"
#include "view/thread_numbers.h"

namespace sea::view {
namespace {

constexpr Nanoseconds kLivenessPoll = 100 * kMillisecond;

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

ClientSlot& movers_slot(Table& table) { return table.header().client_slots[NameLockState::kMoverSlot]; }

}  // namespace

bool mover_is_alive(Table& table) {
  if (!try_hold(movers_slot(table))) return true;
  let_go(movers_slot(table));
  return false;
}

bool become_mover(Table& table) {
  // Others hold the slot for an instant, to see whether anyone does.
  for (Backoff backoff{kMillisecond, kMillisecond, 50 * kMillisecond}; !try_hold(movers_slot(table));) {
    if (!backoff.wait()) return false;
  }
  for (ClientSlot& slot : table.header().client_slots) {
    uint32_t taken = ClientSlot::taken;
    slot.progress.compare_exchange_strong(taken, ClientSlot::asked);  // by a mover that died
    if (slot.progress == ClientSlot::idle || !try_hold(slot)) continue;
    slot.progress = ClientSlot::idle;
    let_go(slot);
  }
  return true;
}

void resign_as_mover(Table& table) { let_go(movers_slot(table)); }

bool ensure_mover(Table& table) {
  constexpr int kMostStarts = 4;
  if (mover_is_alive(table)) return true;
  const auto is_pointless = [&] {
    struct stat status {};
    return is_over(table) || table.settings().program.size == 0 ||
           sys::stat(AT_FDCWD, table.directory().data(), status) != 0;
  };
  for (int start = 0; start < kMostStarts && !is_pointless(); ++start) {
    // Elsewhere it would not have the node's mounts, or see the job's processes.
    if (!table.is_in_container() && is_in_nodes_namespace(table)) start_mover(table);
    for (Backoff backoff{kMillisecond, 5 * kMillisecond, 5 * kSecond}; backoff.wait() && !is_pointless();) {
      if (mover_is_alive(table)) return true;
    }
  }
  return false;
}

Reply send_request(Table& table, const Request& request, std::string_view note) {
  const HeldSlot held{table};
  ClientSlot& slot = held.slot();
  {
    // The mover answers under the lock too, so an answer meant for this client slot's last holder cannot land here.
    Transaction tx{table};
    slot.ticket = table.new_serial();
    slot.request = request;
    note = after(note, note.size() - std::min(note.size(), slot.note.size() - 1));
    *std::copy(note.begin(), note.end(), slot.note.data()) = '\0';
    slot.progress = ClientSlot::asked;
    tx.ring_later();
  }
  const Nanoseconds asked_at = sys::now();
  for (uint32_t progress = slot.progress; progress != ClientSlot::answered; progress = slot.progress) {
    if (!ensure_mover(table)) {
      slot.reply = {is_over(table) ? 0 : -EIO};
      break;
    }
    sys::wait_while(slot.progress, progress, kLivenessPoll);
  }
  const Nanoseconds waited = sys::now() - asked_at;
  Report& report = table.header().report;
  report.waited_for_mover.fetch_add(waited, std::memory_order_relaxed);  // only a tally, like the next two
  if (request.type == RequestType::fetch || request.type == RequestType::fetch_library)
    report.waited_for_inputs.fetch_add(waited, std::memory_order_relaxed);
  if (request.type == RequestType::make_room || request.type == RequestType::spill_open_file)
    report.waited_for_room.fetch_add(waited, std::memory_order_relaxed);
  slot.progress = ClientSlot::idle;
  return slot.reply;
}

}  // namespace sea::view
