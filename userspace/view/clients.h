// Who may change a name on the base, and how the job asks the mover for things.
//
// A name lock on an entry gives its holder the sole right to change that name on the base. It lasts for a round
// trip or two, and nobody waits for the mover while holding one. If its holder dies, the next thread that
// needs the entry finds out what happened on the base and releases it.
#pragma once

#include "table/table.h"

namespace sea::view {

inline constexpr uint8_t kMoverLock = 1;

inline bool locked_by_job(const Entry& entry) { return entry.lock_name > kMoverLock; }

// One of the table's client slots, held by this thread.
class HeldSlot {
 public:
  explicit HeldSlot(Table& table);
  HeldSlot(const HeldSlot&) = delete;
  HeldSlot& operator=(const HeldSlot&) = delete;
  ~HeldSlot();

  [[nodiscard]] ClientSlot& slot() const { return table_.header().client_slots[index_]; }

 protected:
  Table& table_;
  size_t index_ = 1;
};

class NameLocks : public HeldSlot {
 public:
  using HeldSlot::HeldSlot;
  ~NameLocks();

  // Up to two entries that nobody has locked.
  void add(Transaction& tx, Ref<Entry> entry);
  // Records that the first is being renamed to the second.
  void intend_rename(Transaction& tx);
  void release(Transaction& tx);

 private:
  SignalsHeld signals_;
};

void wait_until_unlocked(Table& table, Handle<Entry> entry);
// Releases the name lock if its holder is dead. Never waits for a living one.
void release_if_abandoned(Table& table, Handle<Entry> entry);

// Makes the calling thread the run's mover, unless there is one. It stays so until it resigns or dies.
bool become_mover(Table& table);
void resign_as_mover(Table& table);
bool mover_is_alive(Table& table);

// Has the mover do something, and returns its answer: 0 or a negative error number.
// Starts a mover if the supervisor has died.
int ask(Table& table, RequestType request, Handle<Entry> subject = {}, int64_t amount = 0, std::string_view note = {});
// False if the run has no mover and none can be started.
bool ensure_mover(Table& table);

}  // namespace sea::view
