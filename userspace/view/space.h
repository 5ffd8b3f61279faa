// How full the tiers are. The job writes with the kernel's own calls, so sizes are measured, not counted.
#pragma once

#include <array>
#include <optional>

#include "table/transaction.h"

namespace sea::view {

// Bytes that a tier can still take: the lesser of what its budget and its device allow. May be negative.
// `credit` is added to the budget. Not under the lock, like the next three.
int64_t room_in(const Table& table, size_t tier, int64_t credit = 0);
// The fastest tier from `first` on with room for this many bytes.
std::optional<uint8_t> tier_with_room(const Table& table, int64_t bytes, size_t first = 0);
bool is_in_memory(const Table& table, size_t tier);

// The job is about to write straight on the base, and may be counting on the room of files that it has removed. If the
// base has less room than those take, this waits until they have gone.
void await_room_on_base(Table& table, Handle<Entry> entry);

// For a call that has found the table full, `requests` times before. Asks for room, and at last ends the caching,
// after which nothing needs the table. False if there is nothing more to try.
bool request_table_space(Table& table, int requests);

// Charges a file's tier with what the file takes now, or with all that stores to a mapping could fill.
void charge(Transaction& tx, Ref<Local> local, const struct stat& status);

// The sizes of a few files, taken before a transaction so that it can charge them.
class Measurements {
 public:
  explicit Measurements(Table& table) : table_{table} {}

  // Gives the bytes that the file takes.
  int64_t add(Handle<Local> local);
  // The job is about to write another file, and has probably finished the one before.
  void add_last_written() { add(table_.state().last_written); }
  // The job is about to remove this file, so its footprint may be at its peak.
  void add_leaving(Handle<Local> local);
  void charge(Transaction& tx) const;

 private:
  struct Measurement {
    TierFile file;
    int64_t allocated;
    int64_t size;
  };
  Table& table_;
  size_t count_ = 0;
  std::array<Measurement, 3> taken_;
};

}  // namespace sea::view
