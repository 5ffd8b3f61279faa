// What the run's policy says of the names in the table.
#pragma once

#include "support/rule_program.h"
#include "table/tree.h"

namespace sea::view {

inline bool has_packs(const Table& table) {
  return table.settings().has_pack_rule && table.state().packing != Packing::over;
}

// What the policy says of a file with this name.
Decision decision_at(const Table& table, Ref<Entry> directory, std::string_view name);
inline Action action_at(const Table& table, Ref<Entry> directory, std::string_view name) {
  return decision_at(table, directory, name).action;
}
std::span<const RuleWord> rules_of(const Table& table);
// The same for an entry, which is never scratch or left in a tier if the base had it before, nor packed while that
// stands.
Action action_of(const Table& table, Ref<Entry> entry);
inline bool is_early(const Table& table, Ref<Entry> ref) {
  const Entry& entry = table[ref];
  return entry.parent && decision_at(table, entry.parent, table[entry.name]).early;
}

}  // namespace sea::view
