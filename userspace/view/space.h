// How full the tiers are. The job writes with the kernel's own calls, so sizes are measured, not counted.
#pragma once

#include <optional>

#include "table/table.h"

namespace sea::view {

// Bytes that a tier can still take: the lesser of what its budget and its device allow. May be negative.
// `credit` is added to the budget.
int64_t room_in(const Table& table, size_t tier, int64_t credit = 0);
// The fastest tier from `first` on with room for this many bytes.
std::optional<uint8_t> tier_with_room(const Table& table, int64_t bytes, size_t first = 0);

// For a call that has found the table full, `requests` times before. Asks for room, and at last ends the caching,
// after which nothing needs the table. False if there is nothing more to try.
bool request_table_space(Table& table, int requests);

// Charges a file's tier with what the file takes now, or with all that stores to a mapping could fill.
void charge(Transaction& tx, Ref<Local> local, const struct stat& status);
void measure(Transaction& tx, Ref<Local> local);
// The job is about to write this file, and has probably finished the one before.
void note_written(Transaction& tx, Ref<Local> local);

}  // namespace sea::view
