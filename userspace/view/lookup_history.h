// What the job has learned of names and files. A file that it writes afterwards may depend on that, and so must not
// replace what another node has put there meanwhile: see uring_flusher/flush/conflicts.h.
#pragma once

#include "table/transaction.h"

namespace sea::view {

// By the name alone, since its directory may not exist yet.
inline void note_miss(const Table& table, std::string_view name) {
  table.header().missed_names.add(hash_bytes(name, 0));
}
inline bool may_have_missed(const Table& table, std::string_view name) {
  return table.header().missed_names.may_have(hash_bytes(name, 0));
}

inline void note_read(Table& table, Handle<Entry> entry) {
  if (table[entry.ref].was_read) return;
  if (Transaction tx{table}; table.alive(entry)) tx.edit(entry.ref).was_read = true;
}

}  // namespace sea::view
