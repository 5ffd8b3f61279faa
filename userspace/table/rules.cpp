#include "table/rules.h"

#include "support/pooled.h"
#include "table/areas.h"

namespace sea::view {

std::span<const RuleWord> rules_of(const Table& table) {
  const std::string_view rules = table[table.settings().rules];
  return {reinterpret_cast<const RuleWord*>(rules.data()), rules.size() / sizeof(RuleWord)};
}

Decision decision_at(const Table& table, Ref<Entry> directory, std::string_view name) {
  if (table.settings().rules.size == 0 || is_only_read(table, directory, name)) return {};
  const Pooled<PathText> path;
  path_of(table, directory, name, From::base, *path);
  return path->overflowed() ? Decision{} : decision_for(rules_of(table), path->view());
}

Action action_of(const Table& table, Ref<Entry> ref) {
  const Entry& entry = table[ref];
  if (!entry.parent) return Action::flush;
  if (entry.state.is_archive()) return Action::flush;
  const Decision decision = decision_at(table, entry.parent, table[entry.name]);
  const Action action = table[entry.directory].pack.is_sealed() ? Action::pack : decision.action;
  if (action == Action::pack) {
    // A rule packs directories, and not the files that it matches beside them.
    const bool is_lone_file = !entry.directory && entry.on_base != Kind::directory && decision.is_top_of_pack;
    return has_packs(table) && !is_lone_file && !entry.is_preexisting() ? Action::pack : Action::flush;
  }
  // A copy that has reached the base stays there, and so must be kept up to date.
  if (action == Action::leave &&
      (entry.origin.must_persist() || entry.may_be_on_base() || table[entry.local].kind == Kind::directory))
    return Action::flush;
  return action == Action::scratch && (entry.origin.must_persist() || entry.is_preexisting()) ? Action::flush : action;
}

}  // namespace sea::view
