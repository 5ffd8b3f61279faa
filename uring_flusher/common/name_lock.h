#pragma once

#include "uring_flusher/common/context.h"

namespace sea::mover {

// The mover's name lock on an entry: see view/name_locks.h.
class [[nodiscard]] NameLock {
 public:
  NameLock() = default;
  NameLock(view::Table& table, Handle<Entry> entry) : table_{&table}, entry_{entry} {}
  NameLock(NameLock&& other) noexcept : table_{std::exchange(other.table_, nullptr)}, entry_{other.entry_} {}
  NameLock& operator=(NameLock&& other) noexcept;
  ~NameLock();

  // False if the entry was freed before it could be locked.
  explicit operator bool() const { return table_ != nullptr; }
  void release(Transaction& tx);

 private:
  view::Table* table_ = nullptr;
  Handle<Entry> entry_;
};

// False too if someone else has it.
NameLock try_lock_name(view::Table& table, Handle<Entry> entry);
Task<NameLock> lock_name(Context& context, Handle<Entry> entry);

// Finds out what became of the changes that dead processes of the job had begun on the base, and unlocks their names.
Task<> release_abandoned_locks(Context& context);

}  // namespace sea::mover
