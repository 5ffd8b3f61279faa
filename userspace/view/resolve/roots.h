// Finds the base or the software tree that a canonical path leads into.
#pragma once

#include "table/table.h"

namespace sea::view {

// Each may ask a tree's file system whether the tree is still there, and so must be called without the lock.
const Base* base_holding(Table& table, std::string_view path);
Handle<Entry> base_rooted_at(Table& table, std::string_view path);

// Whether the root of any is this path, or lies below it.
bool has_root_within(const Table& table, std::string_view path);
// Before the job moves or removes a directory. The view lets go of the trees there. False if there are none.
bool retire_trees_within(Table& table, std::string_view path);

}  // namespace sea::view
