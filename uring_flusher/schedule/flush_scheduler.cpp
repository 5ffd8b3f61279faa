#include "uring_flusher/schedule/flush_scheduler.h"

#include "uring_flusher/common/growing_text.h"
#include "uring_flusher/flush/remover.h"
#include "view/space.h"

namespace sea::mover {
namespace {

// Leaves the mover's other tasks their turns.
constexpr size_t kMostPerTurn = 4096;

schedule::DirtyFile facts_of(const Local& local, const FlushStatus& status) {
  return {.priority = status.priority,
          .is_direct = status.at_once,
          .is_directory = local.kind == Kind::directory,
          .is_regular = local.kind == Kind::file,
          .was_synced = local.content.is_urgent(),
          .is_moving = local.access.is_moving(),
          .size = local.charged,
          .touched_at = local.touched_at,
          .is_shared_update = status.is_shared_update,
          .is_early = status.is_early};
}

}  // namespace

void FlushScheduler::drain() {
  if (!std::exchange(draining_, true)) events_.read_everything();
}

void FlushScheduler::hurry() {
  events_.read();
  std::vector<Handle<Local>> files;
  items_.for_each([&](const Item& item) { files.push_back(item.local()); });
  Transaction tx{context_.table};
  for (const Handle<Local> file : files) {
    tx.yield();
    if (!context_.table.alive(file) || !tx[file.ref].is_dirty()) continue;
    tx.edit(file.ref).content.hurry();
    file_changed(tx, file);
  }
}

schedule::TimingSettings FlushScheduler::timing() const {
  const view::Settings& settings = context_.table.settings();
  return {.delay = settings.delay,
          .checkpoint = settings.checkpoint,
          .flushes_large_files_early = settings.sends_large_files_early,
          .rules_are_learned = settings.rules_are_learned,
          .rules_are_remembered = settings.rules_are_remembered,
          .spans_nodes = settings.spans_nodes,
          .writes_through = context_.table.state().writes_through(),
          .draining = draining_,
          .logs = logs_.size()};
}

void FlushScheduler::file_changed(Transaction& tx, Handle<Local> handle) {
  const view::Table& table = context_.table;
  if (!table.alive(handle)) return forget(handle.serial);
  const Local& local = tx[handle.ref];
  const bool is_directory = local.kind == Kind::directory;
  const FlushStatus status = FlushStatus::of(table, handle.ref);
  const bool behind = local.is_dirty() || (!is_directory && status.unflushed);
  if (!behind && !status.is_lossy && (is_directory || !status.evicts)) return forget(handle.serial);
  Item& item = items_.insert({handle.serial, handle.ref.cell});
  item.measured = local.kind != Kind::file || !behind;
  if (!behind && status.is_lossy) {
    // It can still be spilled, in full.
    enlist(item, lossy, local.touched_at);
    return schedule(item, kNever);
  }
  const List list = !behind || is_directory                      ? unlisted
                    : status.priority == FlushPriority::scratch  ? (status.packed ? deferred : scratch)
                    : status.replaces                            ? replacing
                    : status.priority == FlushPriority::deferred ? deferred
                                                                 : timely;
  if (list == replacing) latest_destruction_ = std::max(latest_destruction_, status.replaced_at);
  enlist(item, list, local.is_dirty() ? local.content.dirty_since() : tx.now());
  if (item.busy || (item.failures > 0 && item.due != kNever)) return;
  const Nanoseconds due = behind ? schedule::end_of_delay(timing(), facts_of(local, status)) : tx.now();
  const Nanoseconds look = item.measured ? kNever : tx.now() + schedule::kSoonestLook;
  // Never later than it was, or a file that the job keeps opening would never be looked at.
  schedule(item, std::min({due, look, item.parked_as == Destruction::none ? Nanoseconds{item.due} : kNever}));
}

void FlushScheduler::name_changed(Transaction& tx, Handle<Entry> handle) {
  const Entry& entry = tx[handle.ref];
  if (!context_.table.alive(handle) || !entry.state.is_tombstone()) return forget(handle.serial);
  Item& item = items_.insert({handle.serial, handle.ref.cell});
  item.is_tombstone = true;
  if (view::may_hold_original(context_.table, entry))
    latest_destruction_ = std::max(latest_destruction_, entry.hidden_at);
  if (!item.busy && (item.failures == 0 || item.due == kNever)) schedule(item, tx.now());
}

void FlushScheduler::events_lost() {
  std::vector<uint32_t> gone;
  items_.for_each([&](const Item& item) {
    if (!context_.table.alive(item.local()) && !context_.table.alive(item.entry())) gone.push_back(item.serial);
  });
  for (const uint32_t serial : gone) forget(serial);
}

void FlushScheduler::caught_up(Transaction& tx) {
  if (tx.table().state().abandoned_since == 0) return;
  view::State& state = tx.edit_state();
  if (state.abandoned_since <= std::max(latest_destruction_, state.floor)) {
    state.floor_since = state.floor != 0 ? std::min(state.floor_since, state.abandoned_since) : state.abandoned_since;
    state.floor = state.abandoned_at;
  }
  state.abandoned_since = 0;
}

void FlushScheduler::schedule(Item& item, Nanoseconds due, Destruction parked_as) {
  const auto queue = [&]() -> TimerQueue& {
    return item.parked_as == Destruction::none ? timers_ : order_.parked(item.parked_as);
  };
  if (item.due != kNever) queue().erase({item.due, item.serial});
  item.due = due;
  item.parked_as = parked_as;
  if (due != kNever) queue().insert({due, item.serial});
}

TimerQueue& FlushScheduler::queue_of(List list) {
  static_assert(static_cast<int>(schedule::Pending::scratch) == scratch);
  return list == lossy ? lossy_ : order_.dirty(static_cast<schedule::Pending>(list));
}

void FlushScheduler::enlist(Item& item, List list, Nanoseconds since) {
  if (item.list == list && item.since == since) return;
  if (item.list != unlisted) queue_of(item.list).erase({item.since, item.serial});
  item.list = list;
  item.since = since;
  if (list != unlisted) queue_of(list).insert({since, item.serial});
}

void FlushScheduler::forget(uint32_t serial) {
  Item* const item = items_.find(serial);
  if (item == nullptr) return;
  schedule(*item, kNever);
  enlist(*item, unlisted, 0);
  items_.erase(serial);
  logs_.erase(serial);
}

Nanoseconds FlushScheduler::cleared_until(Destruction destruction) const {
  return order_.cleared_until(destruction, context_.table.state().floor);
}

bool FlushScheduler::has_flushed_all_before(Nanoseconds given_up_at) {
  Transaction tx{context_.table};
  events_.read(tx);
  const view::State& state = tx.table().state();
  const Nanoseconds needed =
      state.floor != 0 && state.floor_since < given_up_at ? std::max(given_up_at, state.floor + 1) : given_up_at;
  return order_.oldest() >= needed;
}

bool FlushScheduler::park_if_too_early(Item& item, Destruction destruction, Nanoseconds given_up_at) {
  if (given_up_at < cleared_until(destruction)) return false;
  schedule(item, given_up_at, destruction);
  return true;
}

FlushScheduler::Probe FlushScheduler::probe(Handle<Local> handle) {
  const Local local = read_local(context_.table, handle).value_or(Local{});
  Probe seen{local.content.changes()};
  const Fd file = local.kind == Kind::file ? open_local(context_.table, handle).value_or(Fd{}) : Fd{};
  if (file.get() == -ENOENT) context_.report_wipe();
  if (!file) return seen;
  seen.has_writer = writers_.has_writer(local, file.get());
  seen.is_growing_text = is_growing_text(local, file.get(), seen.has_writer);
  sys::fstat(file.get(), seen.status.emplace());
  return seen;
}

void FlushScheduler::record(Transaction& tx, Item& item, Handle<Local> local, const Probe& seen) {
  const bool is_alive = context_.table.alive(local);
  if (is_alive && seen.status) view::charge(tx, local.ref, *seen.status);
  const bool was_open = !item.measured;
  item.measured = !is_alive || (!seen.has_writer && tx[local.ref].content.changes() == seen.changes);
  // Stores through a mapping leave the file's times alone, so its delay can only count from when it is seen closed.
  if (is_alive && was_open && item.measured && tx[local.ref].mapping.is_writable() && !tx[local.ref].update)
    tx.edit(local.ref).touched_at = tx.now();
}

std::optional<Work> FlushScheduler::consider_file(Transaction& tx, Item& item, Handle<Local> handle, const Probe& seen,
                                                  bool link_is_idle) {
  const view::Table& table = context_.table;
  const Local& local = tx[handle.ref];
  const FlushStatus status = FlushStatus::of(table, handle.ref);
  Work work{.type = Work::Type::evict,
            .change = local.kind == Kind::directory
                          ? change_to(table, table.handle(local.first_name), Change::Type::directory)
                          : change_to(table, handle),
            .local = handle,
            .entry = table.handle(local.first_name)};
  if (status.priority == FlushPriority::deferred) work.change.pending = schedule::Pending::deferred;
  if (local.kind != Kind::directory && item.list == unlisted) return work;
  record(tx, item, handle, seen);
  work.change.megabytes = Change::megabytes_of(local.charged);
  schedule::DirtyFile file = facts_of(local, status);
  file.dirty_since = item.since;
  file.has_writer = !item.measured;
  if (seen.status) {
    file.quiet_for = sys::file_time() - to_nanoseconds(seen.status->st_ctim);
    file.has_been_read = to_nanoseconds(seen.status->st_atim) >= to_nanoseconds(seen.status->st_mtim);
    const Entry& name = tx[local.first_name];
    const int64_t gained = seen.status->st_size - (name.state.is_flushed() ? name.version.size : 0);
    file.is_log = seen.is_growing_text && gained <= schedule::kMostThatALogGains;
  }
  if (!file.is_log) logs_.erase(item.serial);
  if (file.is_log && status.priority == FlushPriority::timely) logs_.insert(item.serial);
  const schedule::Due due = schedule::when_due(timing(), file, tx.now(), link_is_idle);
  if (due.verdict == schedule::Due::Verdict::wait) return schedule(item, due.next_look), std::nullopt;
  if (park_if_too_early(item, schedule::destruction_of_flush(status.replaces), status.replaced_at)) return {};
  work.destroys = status.replaces;
  work.destroyed_at = status.replaced_at;
  work.sync_as_of = std::max(status.replaced_at, table.state().floor);
  work.type = local.kind == Kind::directory                       ? Work::Type::make_directory
              : due.verdict == schedule::Due::Verdict::checkpoint ? Work::Type::checkpoint
                                                                  : Work::Type::flush;
  return work;
}

std::optional<Work> FlushScheduler::consider_tombstone(Transaction& tx, Item& item, Handle<Entry> handle) {
  const view::Table& table = context_.table;
  const Entry& entry = tx[handle.ref];
  const Destruction destruction = schedule::destruction_of_removal(
      view::may_hold_original(table, entry), view::action_of(table, handle.ref) == Action::scratch);
  if (park_if_too_early(item, destruction, entry.hidden_at)) return {};
  if (has_tombstones_below(table, handle.ref)) return {};  // the last of them to go leaves an event
  return Work{
      .type = Work::Type::remove,
      .change = change_to(table, handle, Change::Type::removal),
      .destroys = destruction != Destruction::none,
      .entry = handle,
      .destroyed_at = entry.hidden_at,
      .sync_as_of = std::max(entry.hidden_at, schedule::follows_deleted_files(destruction) ? table.state().floor : 0)};
}

std::vector<Work> FlushScheduler::take_due(bool link_is_idle) {
  view::Table& table = context_.table;
  const Nanoseconds now = sys::now();
  for (const Destruction kind : ChangeOrder::kDestructions) {
    while (const std::optional<TimeMark> mark = order_.first_cleared(kind, table.state().floor))
      schedule(*items_.find(mark->serial), now);
  }
  std::vector<Work> due;
  for (size_t count = 0; count < kMostPerTurn && next_due() <= now; ++count) {
    const uint32_t serial = timers_.first().serial;
    const Item first = *items_.find(serial);
    const Handle<Local> local = first.local();
    const Handle<Entry> entry = first.entry();
    const Probe seen = probe(local);
    // The order of changes is known only if no event is left unread.
    Transaction tx{table};
    events_.read(tx);
    if (local ? !table.alive(local) : !table.alive(entry) || !tx[entry.ref].state.is_tombstone()) forget(serial);
    Item* const found = items_.find(serial);
    if (found == nullptr || found->due == kNever) continue;
    Item& item = *found;
    schedule(item, kNever);
    const std::optional<Work> work =
        local ? consider_file(tx, item, local, seen, link_is_idle) : consider_tombstone(tx, item, entry);
    if (!work) continue;
    item.busy = true;
    due.push_back(*work);
  }
  return due;
}

void FlushScheduler::done(const Work& work, bool failed) {
  Item* const found = items_.find(work.serial());
  if (found == nullptr) return;
  Item& item = *found;
  item.busy = false;
  item.failures = failed ? static_cast<uint8_t>(std::min(item.failures + 1, UINT8_MAX)) : 0;
  if (failed) return schedule(item, sys::now() + schedule::retry_delay(item.failures));
  Transaction tx{context_.table};
  work.local ? file_changed(tx, work.local) : name_changed(tx, work.entry);
}

Batch FlushScheduler::select(bool scratch_too, bool with_tombstones, FunctionRef<bool(Ref<Entry>)> wanted) {
  view::Table& table = context_.table;
  Batch batch{.scratch_too = scratch_too};
  {
    Transaction tx{table};
    events_.read(tx);
    items_.for_each([&](const Item& item) {
      const Handle<Local> local = item.local();
      const Handle<Entry> entry = item.entry();
      if (local && item.list != unlisted && (scratch_too || item.list < scratch)) {
        if (table.alive(local) && wanted(table[local.ref].first_name)) batch.add_local(table, local.ref);
      } else if (with_tombstones && table.alive(entry) && table[entry.ref].state.is_tombstone() && wanted(entry.ref)) {
        batch.add_tombstone(table, entry.ref);
      }
      tx.yield();
    });
  }
  return batch;
}

Batch FlushScheduler::select_to_spill(size_t tier, int64_t bytes) {
  view::Table& table = context_.table;
  Batch batch{.scratch_too = true};
  events_.read();
  for (const List list : {timely, replacing, deferred, scratch, lossy}) {
    queue_of(list).visit_while([&](TimeMark mark) {
      if (static_cast<int64_t>(batch.bytes) >= bytes) return false;
      Item& item = *items_.find(mark.serial);
      const Handle<Local> handle = item.local();
      const std::optional<Local> local = read_local(table, handle);
      if (!local || local->tier != tier || local->access.is_moving()) return true;
      const Probe seen = probe(handle);
      Transaction tx{table};
      record(tx, item, handle, seen);
      if (table.alive(handle) && !seen.has_writer) batch.add_local(table, handle.ref);
      return true;
    });
  }
  return batch;
}

std::vector<Handle<Local>> FlushScheduler::files_being_written() {
  events_.read();
  std::vector<Handle<Local>> open;
  items_.for_each([&](Item& item) {
    if (item.measured || item.is_tombstone) return;
    const Probe seen = probe(item.local());
    Transaction tx{context_.table};
    record(tx, item, item.local(), seen);
    if (!item.measured) open.push_back(item.local());
  });
  return open;
}

}  // namespace sea::mover
