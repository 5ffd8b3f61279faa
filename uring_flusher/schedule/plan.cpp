#include "uring_flusher/schedule/plan.h"

#include <numeric>

#include "view/space.h"

namespace sea::mover {
namespace {

void add_by_depth(const view::Table& table, Ref<Entry> entry, std::vector<std::vector<Handle<Entry>>>& levels) {
  size_t depth = 0;
  for (Ref<Entry> above = table[entry].parent; above; above = table[above].parent) ++depth;
  if (levels.size() <= depth) levels.resize(depth + 1);
  levels[depth].push_back(table.handle(entry));
}

// A file with several names is taken once: at its first, or at any that lies below `top` if the first does not.
bool is_its_turn(const view::Table& table, Ref<Entry> entry, Handle<Entry> top) {
  const Ref<Entry> first = table[table[entry].local].first_name;
  return first == entry || (top && !view::is_ancestor_or_self(table, top.ref, first));
}

}  // namespace

FlushStatus FlushStatus::of(const view::Table& table, Ref<Local> local) {
  FlushStatus flush_status;
  for (Ref<Entry> name = table[local].first_name; name; name = table[name].next_name) {
    const Entry& entry = table[name];
    const Action action = view::action_of(table, name);
    if (stays_local(action)) {
      flush_status.scratch_unpublished |= !entry.published;
      flush_status.packed |= action == Action::pack;
      continue;
    }
    flush_status.priority =
        std::min(flush_status.priority, action == Action::defer ? FlushPriority::deferred : FlushPriority::timely);
    flush_status.at_once |= action == Action::direct;
    flush_status.evicts &= action == Action::move || action == Action::direct;
    flush_status.unpublished |= !entry.published;
    flush_status.unpublished |=
        table[local].narrowed && !view::decision_at(table, entry.parent, table[entry.name]).narrow;
    flush_status.replaces |= entry.precious();
    if (entry.precious()) flush_status.replaced_at = std::max(flush_status.replaced_at, entry.hidden_at);
  }
  flush_status.narrowed = table[local].narrowed;
  flush_status.scratch_unpublished |= flush_status.narrowed;
  flush_status.evicts &= flush_status.priority != FlushPriority::scratch && !flush_status.scratch_unpublished;
  return flush_status;
}

void Batch::add_local(const view::Table& table, Ref<Local> ref) {
  const Local& local = table[ref];
  if (local.kind == Kind::directory) {
    const bool sealed = view::directory_of(table, local.first_name).sealed;
    if (local.dirty() && !sealed && (scratch_too || !stays_local(view::action_of(table, local.first_name)))) {
      directories.push_back(table.handle(local.first_name));
    }
    return;
  }
  const FlushStatus flush_status = FlushStatus::of(table, ref);
  if (flush_status.priority == FlushPriority::scratch && !scratch_too) return;
  if (!local.dirty() && !flush_status.unpublished && !(scratch_too && flush_status.scratch_unpublished)) return;
  (flush_status.replaces ? replacements : additions).push_back(table.handle(ref));
  destroys |= flush_status.replaces;
  bytes += local.charged;
}

void Batch::add_tombstone(const view::Table& table, Ref<Entry> entry) {
  add_by_depth(table, entry, removals);
  destroys |= table[entry].precious();
}

void Batch::interleave_directories(const view::Table& table) {
  const auto directory_of_file = [&](Handle<Local> local) { return table[table[local.ref].first_name].parent.cell; };
  const auto directory_of_entry = [&](Handle<Entry> entry) { return table[entry.ref].parent.cell; };
  interleave(additions, directory_of_file);
  interleave(replacements, directory_of_file);
  interleave(directories, directory_of_entry);
  for (auto& level : removals) interleave(level, directory_of_entry);
}

size_t Batch::tombstones() const {
  return std::accumulate(removals.begin(), removals.end(), size_t{0},
                         [](size_t sum, const auto& level) { return sum + level.size(); });
}

void for_each_entry(const view::Table& table, Handle<Entry> top, FunctionRef<void(Ref<Entry>)> visit) {
  if (table.alive(top)) view::for_each_below(table, top.ref, visit);
  for (size_t base = 0; !top && base < table.settings().base_count; ++base) {
    view::for_each_below(table, table.settings().bases[base].root.ref, visit);
  }
}

Batch locked_plan(const view::Table& table, const Goal& goal) {
  Batch batch{.scratch_too = goal.scratch_too, .packs = goal.durable, .packs_top = goal.top};
  for_each_entry(table, goal.top, [&](Ref<Entry> ref) {
    const Entry& entry = table[ref];
    if (entry.removed) {
      batch.add_tombstone(table, ref);
    } else if (entry.local && goal.flush && is_its_turn(table, ref, goal.top)) {
      batch.add_local(table, entry.local);
    }
  });
  batch.interleave_directories(table);
  return batch;
}

Batch plan(view::Table& table, const Goal& goal) {
  const Transaction lock{table};
  return locked_plan(table, goal);
}

std::vector<Handle<Local>> local_files(view::Table& table, Handle<Entry> top) {
  const Transaction lock{table};
  std::vector<Handle<Local>> locals;
  for_each_entry(table, top, [&](Ref<Entry> entry) {
    const Ref<Local> local = table[entry].local;
    if (local && table[local].kind != Kind::directory && is_its_turn(table, entry, top))
      locals.push_back(table.handle(local));
    if (table[entry].copy) locals.push_back(table.handle(table[entry].copy));
  });
  return locals;
}

std::vector<std::vector<Handle<Entry>>> unfinished_directories(view::Table& table, Handle<Entry> top,
                                                               bool flush_and_evict) {
  const Transaction lock{table};
  std::vector<std::vector<Handle<Entry>>> levels;
  const auto consider = [&](Ref<Entry> ref) {
    const Entry& entry = table[ref];
    const view::Directory& directory = table[entry.directory];
    const bool unfinished = directory.held || directory.times_unsaved || (flush_and_evict && directory.own_times);
    if (unfinished && entry.on_base == Kind::directory && !entry.removed && !view::is_new_directory(table, entry))
      add_by_depth(table, ref, levels);
  };
  for_each_entry(table, top, consider);
  return levels;
}

size_t keep_possible_replacements(view::Table& table) {
  if (table.settings().rules.size == 0) return 0;
  Transaction tx{table};
  Nanoseconds last_removal = 0;
  for_each_entry(table, {}, [&](Ref<Entry> ref) {
    if (tx[ref].removed && tx[ref].precious()) last_removal = std::max(last_removal, tx[ref].hidden_at);
  });
  size_t count = 0;
  for_each_entry(table, {}, [&](Ref<Entry> ref) {
    if (last_removal == 0 || !tx[ref].local || view::action_of(table, ref) != Action::leave) return;
    // If an earlier file has been deleted, what it held may be in any later one.
    if (tx[tx[ref].local].dirty_since > last_removal && table.state().files_never_sent == 0) return;
    tx.edit(ref).kept = true;
    view::post_event(tx, tx[ref].local);
    tx.commit();
    ++count;
  });
  return count;
}

void discard_scratch(view::Table& table) {
  if (table.settings().rules.size == 0) return;
  Transaction tx{table};
  for_each_entry(table, {}, [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    if (view::kind_in_view(table, entry) == Kind::none || entry.lock_name != 0 || !(entry.local || entry.ours)) return;
    if (view::action_of(table, ref) != Action::scratch || view::has_visible_children(table, ref)) return;
    if (entry.local) view::measure(tx, entry.local);
    if (!entry.may_be_on_base()) view::clear_children(tx, ref);
    view::vacate(tx, ref);
    tx.commit();
  });
}

}  // namespace sea::mover
