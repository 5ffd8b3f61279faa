// The mover knows processes and threads by their numbers on the node. One in a PID namespace has to ask it for its own.
#pragma once

#include "table/table.h"

namespace sea::view {

// True in doubt.
bool is_in_nodes_namespace(const Table& table);

// These give 0 if the mover cannot find the caller. Never under the table's lock.
int32_t process_on_node(Table& table);
int32_t thread_on_node(Table& table);

}  // namespace sea::view
