// The parts of the view that the user, or the job's own set-up, has marked out.
#pragma once

#include <span>

#include "table/table.h"

namespace sea::view {

// The bases, and then the software trees: directories outside them from which the job runs. The view remembers and
// copies what the job reads in a tree, and leaves all writing to its file system.
inline std::span<const Base> roots_of(const Table& table) {
  return {table.settings().bases.data(), __atomic_load_n(&table.settings().root_count, __ATOMIC_ACQUIRE)};
}
// Null if no root is on this device.
const Base* root_on(const Table& table, uint64_t device);

bool is_in_software_tree(const Table& table, Ref<Entry> entry);
// Code, wherever it is. Formats that hold data just as often, such as .rds and .json, are not.
bool is_code_name(std::string_view name);
// Whether this is a data file in a directory that is a tree only because a search path names it. Tasks may share such a
// file, and its user has not asked Sea to manage it.
bool is_data_beside_software(const Table& table, const Entry& entry);
// Whether Sea may speed up only the reading of this name: it is in a software tree, or is one of the user's dot files.
bool is_only_read(const Table& table, Ref<Entry> directory, std::string_view name);

// Whether the user has promised that no other job changes or locks this name. With no name: all in the directory.
bool is_stable(const Table& table, Ref<Entry> directory, std::string_view name = {});
inline bool is_stable(const Table& table, const Entry& entry) {
  return is_stable(table, entry.parent, table[entry.name]);
}

}  // namespace sea::view
