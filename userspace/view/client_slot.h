// A thread holds a client slot while it has name locks, or waits for the mover. That is how its death is noticed.
#pragma once

#include "table/table.h"

namespace sea::view {

// False if a living thread holds it.
bool try_hold(ClientSlot& slot);
void let_go(ClientSlot& slot);

// Any free slot, for as long as this lives.
class HeldSlot {
 public:
  explicit HeldSlot(Table& table);
  HeldSlot(const HeldSlot&) = delete;
  HeldSlot& operator=(const HeldSlot&) = delete;
  ~HeldSlot() { let_go(slot()); }

  [[nodiscard]] size_t index() const { return index_; }
  [[nodiscard]] ClientSlot& slot() const { return table_.header().client_slots[index_]; }

 private:
  Table& table_;
  size_t index_ = NameLockState::kMoverSlot + 1;
};

}  // namespace sea::view
