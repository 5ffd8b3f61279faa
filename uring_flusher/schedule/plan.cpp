#include "uring_flusher/schedule/plan.h"

#include <unordered_set>

namespace sea::mover {
namespace {

void add_by_depth(const view::Table& table, Ref<Entry> entry, std::vector<std::vector<Handle<Entry>>>& levels) {
  size_t depth = 0;
  for (Ref<Entry> above = table[entry].parent; above; above = table[above].parent) ++depth;
  if (levels.size() <= depth) levels.resize(depth + 1);
  levels[depth].push_back(table.handle(entry));
}

}  // namespace

void Batch::add_local(const view::Table& table, Ref<Local> ref) {
  const Local& local = table[ref];
  if (local.kind == Kind::directory) {
    const bool sealed = view::directory_of(table, local.first_name).pack.is_sealed();
    if (local.is_dirty() && !sealed && (scratch_too || !stays_local(view::action_of(table, local.first_name)))) {
      directories.push_back(table.handle(local.first_name));
    }
    return;
  }
  const FlushStatus status = FlushStatus::of(table, ref);
  if (status.priority == FlushPriority::scratch && !scratch_too) return;
  if (!local.is_dirty() && !status.unflushed && !(scratch_too && status.scratch_unflushed)) return;
  files.push_back(table.handle(ref));
  destroys |= status.replaces;
  bytes += local.charged;
}

void Batch::add_tombstone(const view::Table& table, Ref<Entry> entry) {
  removals.push_back(table.handle(entry));
  destroys |= view::may_hold_original(table, table[entry]);
}

Change change_to(const view::Table& table, Handle<Local> file) {
  const Local& local = table[file.ref];
  return {.serial = file.serial,
          .cell = file.ref.cell,
          .directory = table[table[local.first_name].parent].serial,
          .megabytes = Change::megabytes_of(local.charged),
          .since = local.content.dirty_since()};
}

Change change_to(const view::Table& table, Handle<Entry> name, Change::Type type) {
  const Entry& entry = table[name.ref];
  return {.serial = name.serial,
          .cell = name.ref.cell,
          .directory = table[entry.parent].serial,
          .type = type,
          .since = table[entry.local].content.dirty_since()};
}

std::vector<Handle<Local>> companions_of(view::Table& table, const ConflictGraph& graph, const Change& directory) {
  const std::vector<Change> files =
      graph.companions_of(directory, is_on_slow_base(table, {{directory.cell}, directory.serial}));
  std::vector<Handle<Local>> handles;
  handles.reserve(files.size());
  for (const Change& file : files) handles.push_back({{file.cell}, file.serial});
  return handles;
}

Batch plan(view::Table& table, const Goal& goal) {
  Batch batch{.scratch_too = goal.scratch_too, .packs = goal.durable, .packs_top = goal.top};
  std::unordered_set<uint32_t> linked;
  {
    Transaction tx{table};
    view::walk(tx, goal.top, [&](Ref<Entry> ref) {
      const Local& local = tx[tx[ref].local];
      if (tx[ref].state.is_tombstone()) batch.add_tombstone(table, ref);
      if (tx[ref].local && goal.flush && (local.links == 1 || linked.insert(local.serial).second))
        batch.add_local(table, tx[ref].local);
    });
  }
  std::ranges::reverse(batch.directories);  // a walk comes to a directory after what is in it
  return batch;
}

std::vector<Handle<Local>> local_files(view::Table& table, Handle<Entry> top) {
  std::vector<Handle<Local>> locals;
  {
    Transaction tx{table};
    view::walk(tx, top, [&](Ref<Entry> entry) {
      const Ref<Local> local = tx[entry].local ? tx[entry].local : tx[entry].cache_file;
      if (local && tx[local].kind != Kind::directory) locals.push_back(table.handle(local));
    });
  }
  // A walk may come to a file twice, by two names or after a rename.
  std::ranges::sort(locals, {}, &Handle<Local>::serial);
  locals.erase(std::unique(locals.begin(), locals.end()), locals.end());
  return locals;
}

std::vector<std::vector<Handle<Entry>>> unfinished_directories(view::Table& table, Handle<Entry> top, bool evict) {
  std::vector<std::vector<Handle<Entry>>> levels;
  Transaction tx{table};
  view::walk(tx, top, [&](Ref<Entry> ref) {
    const Entry& entry = table[ref];
    const view::Directory& directory = table[entry.directory];
    // A watcher would hear the times being set, and they can wait for the end.
    const bool is_heard = view::is_in_earshot(table, entry) && table.state().phase == view::Phase::caching;
    const bool unfinished = directory.base_mode.is_widened() || (directory.times.are_dirty() && !is_heard) ||
                            (evict && directory.times.are_own());
    if (unfinished && entry.on_base == Kind::directory && !entry.state.is_tombstone() &&
        !view::is_new_directory(table, entry))
      add_by_depth(table, ref, levels);
  });
  return levels;
}

size_t keep_possible_replacements(view::Table& table) {
  if (table.settings().rules.size == 0) return 0;
  Transaction tx{table};
  Nanoseconds last_removal = 0;
  view::walk(tx, {}, [&](Ref<Entry> ref) {
    if (tx[ref].state.is_tombstone() && tx[ref].is_preexisting())
      last_removal = std::max(last_removal, tx[ref].hidden_at);
  });
  size_t count = 0;
  view::walk(tx, {}, [&](Ref<Entry> ref) {
    if (last_removal == 0 || !tx[ref].local || view::action_of(table, ref) != Action::leave) return;
    // If an earlier file has been deleted, what it held may be in any later one.
    if (tx[tx[ref].local].content.dirty_since() > last_removal && table.state().files_never_sent == 0) return;
    tx.edit(ref).origin.persist();
    view::post_event(tx, tx[ref].local);
    ++count;
  });
  return count;
}

void discard_scratch(view::Table& table) {
  if (table.settings().rules.size == 0) return;
  Transaction tx{table};
  view::walk(tx, {}, [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    if (view::kind_in_view(table, entry) == Kind::none || entry.lock.is_held() ||
        !(entry.local || entry.origin.is_created()))
      return;
    if (view::action_of(table, ref) != Action::scratch || view::has_visible_children(table, ref)) return;

    if (!entry.may_be_on_base()) view::clear_children(tx, ref);
    view::vacate(tx, ref);
  });
}

}  // namespace sea::mover
