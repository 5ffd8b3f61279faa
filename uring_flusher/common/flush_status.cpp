#include "uring_flusher/common/flush_status.h"

#include "table/areas.h"

namespace sea::mover {

FlushStatus FlushStatus::of(const view::Table& table, Ref<Local> local) {
  FlushStatus status;
  const view::Report& report = table.header().report;
  const bool may_be_early =
      !table[local].was_revisited && schedule::heeds_early_rules(report.early_mistakes, report.files_flushed);
  for (Ref<Entry> name = table[local].first_name; name; name = table[name].next_name) {
    const Entry& entry = table[name];
    const Action action = view::action_of(table, name);
    if (stays_local(action)) {
      status.scratch_unflushed |= !entry.state.is_flushed();
      status.packed |= action == Action::pack;
      continue;
    }
    status.priority =
        std::min(status.priority, action == Action::defer ? FlushPriority::deferred : FlushPriority::timely);
    // A watched directory has a local file only if that could not leave. One with a watch of its own has it in the
    // tier.
    const bool is_direct = action == Action::direct || (table[entry.parent].is_watched() && !entry.is_watched());
    status.at_once |= is_direct;
    // Small files cost fewer requests if they wait to go together with their new directory.
    const bool awaits_directory =
        table[local].charged < (1 << 20) &&
        (table[local].kind == Kind::directory || view::is_new_directory(table, table[entry.parent]));
    status.is_early |= may_be_early && !awaits_directory && !entry.origin.is_created() && view::is_early(table, name);
    status.evicts &= action == Action::move || is_direct;
    status.unflushed |= !entry.state.is_flushed();
    status.unflushed |=
        table[local].flushes.is_lossy() && !view::decision_at(table, entry.parent, table[entry.name]).narrow;
    if (table[local].update) {
      // Other nodes may be waiting for it, and it destroys nothing that the job has given up.
      status.is_shared_update = !view::is_stable(table, entry) || table[local].source.is_appending();
      status.evicts |=
          table[table[local].update].is_shared || (status.is_shared_update && table[local].source.is_patching());
      continue;
    }
    // A later version of the same file holds what the earlier did, unless it has been truncated.
    const bool is_own_version =
        entry.hidden_at == 0 || (entry.state.is_flushed() && !table[local].content.is_truncated());
    if (!view::may_hold_original(table, entry) || (is_own_version && !entry.is_preexisting())) continue;
    status.replaces = true;
    status.replaced_at = std::max(status.replaced_at, entry.hidden_at);
  }
  status.is_lossy = table[local].flushes.is_lossy();
  status.scratch_unflushed |= status.is_lossy;
  status.evicts &= status.priority != FlushPriority::scratch && !status.scratch_unflushed;
  return status;
}

}  // namespace sea::mover
