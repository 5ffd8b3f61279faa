// What must hold of each record whenever no transaction is writing. A run checks it, for every edited record at every
// commit, if SEA_CHECK_INVARIANTS was set when it began. The tests set that.
#pragma once

#include "table/table.h"

namespace sea::view {

// For this process, from now on. It also makes a system call under the table's lock fatal.
void enable_checks();
bool checks_are_enabled();

void check_invariants(const Table& table, Ref<Entry> entry);
void check_invariants(const Table& table, Ref<Local> local);
void check_invariants(const Table& table, Ref<Directory> directory);
void check_invariants(const Table& table, Ref<Temporary> temporary);

}  // namespace sea::view
