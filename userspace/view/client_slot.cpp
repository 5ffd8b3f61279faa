#include "view/client_slot.h"

#include "view/name_locks.h"

namespace sea::view {

bool try_hold(ClientSlot& slot) {
  const SignalsHeld signals;
  return slot.alive.try_lock();
}

void let_go(ClientSlot& slot) {
  const SignalsHeld signals;
  slot.alive.unlock();
}

HeldSlot::HeldSlot(Table& table) : table_{table} {
  auto& client_slots = table.header().client_slots;
  while (!try_hold(client_slots[index_])) {
    if (++index_ < client_slots.size()) continue;
    index_ = 1;
    sys::sleep(kMillisecond);
  }
  release_abandoned_locks(table, slot());
}

}  // namespace sea::view
