#include "uring_flusher/schedule/flush_scheduler.h"

#include <unordered_set>

#include "uring_flusher/flush/remover.h"
#include "view/space.h"

namespace sea::mover {
namespace {

// A file that is open is looked at again after a fraction of its age, within these bounds.
constexpr Nanoseconds kSoonestLook = 20 * kMillisecond;
constexpr Nanoseconds kLatestLook = kSecond;
// For a file that stays open when the job has called fsync, or time is short.
constexpr Nanoseconds kHurriedCheckpoint = 5 * kSecond;
// A file this large holds up the end if it waits. One that the job has not read back so soon is probably a result.
constexpr int64_t kLargeFile = 8 << 20;
constexpr Nanoseconds kDelayForLargeFile = 500 * kMillisecond;
constexpr int64_t kLargestSignal = 4096;
constexpr Nanoseconds kUsualDelay = 5 * kSecond;
// Keeps the job from waiting long for the lock.
constexpr size_t kMostPerTurn = 4096;

Nanoseconds next_look(Nanoseconds now, Nanoseconds touched_at) {
  return now + std::clamp((now - touched_at) / 4, kSoonestLook, kLatestLook);
}

Nanoseconds later(Nanoseconds time, Nanoseconds delay) { return delay == kNever ? kNever : time + delay; }

}  // namespace

bool FlushScheduler::read_events() {
  Transaction tx{context_.table};
  return read_events(tx);
}

bool FlushScheduler::read_events(Transaction& tx) {
  const view::Table& table = context_.table;
  if (table.state().events_read == table.state().events_written && !table.state().events_lost) return false;
  static_cast<void>(tx.admit());  // for a job that cannot grow the table itself
  const auto& events = table.header().events;
  while (table.state().events_read != table.state().events_written) {
    const view::Event post_event = events[tx.edit_state().events_read++ % events.size()];
    if (post_event.about == view::Event::read) {
      reads_.push_back(post_event);
    } else if (post_event.about == view::Event::input) {
      note_input(post_event);
    } else {
      post_event.local ? review(tx, post_event.local) : review_below(tx, post_event.entry);
    }
    tx.commit();
  }
  if (std::exchange(tx.edit_state().events_lost, false)) {
    std::vector<uint32_t> gone;
    for (const auto& [serial, item] : items_) {
      if (!table.alive(item.local(serial)) && !table.alive(item.entry(serial))) gone.push_back(serial);
    }
    for (const uint32_t serial : gone) forget(serial);
    review_below(tx, {});
  }
  view::State& state = tx.edit_state();
  if (state.abandoned_since != 0 && state.abandoned_since <= std::max(latest_removal_, removals_floor_))
    removals_floor_ = state.abandoned_at;
  state.abandoned_since = 0;
  tx.commit();
  return true;
}

void FlushScheduler::note_input(const view::Event& post_event) {
  ++inputs_.files;
  inputs_.bytes += post_event.size;
  if (context_.table.alive(post_event.entry) && inputs_.first.size() < Inputs::kMostNamed)
    inputs_.first.emplace_back(relative_path(context_.table, post_event.entry.ref), post_event.size);
}

void FlushScheduler::read_everything() {
  Transaction tx{context_.table};
  tx.edit_state().events_lost = true;
  read_events(tx);
}

void FlushScheduler::drain() {
  if (!std::exchange(draining_, true)) read_everything();
}

void FlushScheduler::review_below(Transaction& tx, Handle<Entry> top) {
  const view::Table& table = context_.table;
  // Only a rename changes what is below an entry, and then only as the rules see it.
  const bool deep = !top || (table.settings().rules.size != 0 && table.alive(top) && !tx[top.ref].removed);
  if (top) review(tx, top);
  if (!deep) return;
  for_each_entry(table, top, [&](Ref<Entry> entry) {
    if (tx[entry].local) review(tx, table.handle(tx[entry].local));
    if (tx[entry].removed || tx[entry].unsynced) review(tx, table.handle(entry));
    tx.commit();
  });
}

void FlushScheduler::review(Transaction& tx, Handle<Local> handle) {
  const view::Table& table = context_.table;
  if (!table.alive(handle)) return forget(handle.serial);
  if (tx[handle.ref].has_event) tx.edit(handle.ref).has_event = false;
  const Local& local = tx[handle.ref];
  const bool is_directory = local.kind == Kind::directory;
  const FlushStatus flush_status = FlushStatus::of(table, handle.ref);
  const bool behind = local.dirty() || (!is_directory && flush_status.unpublished);
  if (!behind && flush_status.narrowed) {
    // It can still be spilled, in full.
    Item& item = items_[handle.serial];
    item.cell = handle.ref.cell;
    item.measured = true;
    enlist(item, handle.serial, narrowed, local.touched_at);
    return schedule(item, handle.serial, kNever);
  }
  if (!behind && (is_directory || !flush_status.evicts)) {
    if (!is_directory) remember_clean(tx, handle);
    return forget(handle.serial);
  }
  Item& item = items_[handle.serial];
  item.cell = handle.ref.cell;
  item.measured = local.kind != Kind::file || !behind;
  const List list = !behind || is_directory                            ? unlisted
                    : flush_status.priority == FlushPriority::scratch  ? (flush_status.packed ? deferred : scratch)
                    : flush_status.replaces                            ? replacing
                    : flush_status.priority == FlushPriority::deferred ? deferred
                                                                       : timely;
  enlist(item, handle.serial, list, local.dirty() ? local.dirty_since : tx.now());
  if (item.busy || (item.failures > 0 && item.due != kNever)) return;
  const Nanoseconds due = behind ? later(local.touched_at, delay_for(local, flush_status)) : tx.now();
  const Nanoseconds look = item.measured ? kNever : tx.now() + kSoonestLook;
  // Never later than it was, or a file that the job keeps opening would never be looked at.
  schedule(item, handle.serial, std::min({due, look, item.wait == not_parked ? item.due : kNever}));
}

void FlushScheduler::review(Transaction& tx, Handle<Entry> handle) {
  if (context_.table.alive(handle) && tx[handle.ref].unsynced) written_in_place_.emplace(handle.serial, handle);
  if (!context_.table.alive(handle) || !tx[handle.ref].removed) return forget(handle.serial);
  Item& item = items_[handle.serial];
  item.cell = handle.ref.cell;
  item.is_tombstone = true;
  if (tx[handle.ref].precious()) latest_removal_ = std::max(latest_removal_, tx[handle.ref].hidden_at);
  if (!item.busy && (item.failures == 0 || item.due == kNever)) schedule(item, handle.serial, tx.now());
}

void FlushScheduler::schedule(Item& item, uint32_t serial, Nanoseconds due, Wait wait) {
  const auto queue = [&]() -> TimerQueue& { return item.wait == not_parked ? timers_ : parked_[item.wait]; };
  if (item.due != kNever) queue().erase({item.due, serial});
  item.due = due;
  item.wait = wait;
  if (due != kNever) queue().insert({due, serial});
}

void FlushScheduler::enlist(Item& item, uint32_t serial, List list, Nanoseconds since) {
  if (item.list == list && item.since == since) return;
  if (item.list != unlisted) dirty_[item.list].erase({item.since, serial});
  item.list = list;
  item.since = since;
  if (list != unlisted) dirty_[list].insert({since, serial});
}

void FlushScheduler::forget(uint32_t serial) {
  const auto found = items_.find(serial);
  if (found == items_.end()) return;
  schedule(found->second, serial, kNever);
  enlist(found->second, serial, unlisted, 0);
  items_.erase(found);
}

void FlushScheduler::remember_clean(Transaction& tx, Handle<Local> local) {
  const view::Table& table = context_.table;
  if (tx[local.ref].charged == 0) return;
  auto& saved = clean_[tx[local.ref].tier];
  saved.push_back(local);
  if (saved.size() < 2 * table.state().entries + 1024) return;
  std::unordered_set<uint32_t> seen;
  std::erase_if(saved, [&](Handle<Local> other) { return !table.alive(other) || !seen.insert(other.serial).second; });
}

void FlushScheduler::remember_cache_file(Handle<Local> copy) {
  Transaction tx{context_.table};
  if (context_.table.alive(copy)) remember_clean(tx, copy);
}

Nanoseconds FlushScheduler::delay_for(const Local& local, const FlushStatus& flush_status) const {
  const view::Table& table = context_.table;
  if (flush_status.priority == FlushPriority::scratch) return kNever;
  if (draining_ || flush_status.at_once || table.state().writes_through()) return 0;
  // It may be a checkpoint, which nobody has agreed to risk.
  if (flush_status.priority == FlushPriority::deferred && table.settings().rules_are_remembered != 0)
    return local.hurried ? 0 : kUsualDelay;
  // Another node may be waiting for a marker or a lock file, and a guess must not keep that from it for good.
  const bool may_be_signal =
      table.settings().rules_are_learned != 0 && local.kind != Kind::directory && local.charged <= kLargestSignal;
  if (flush_status.priority == FlushPriority::deferred) return may_be_signal ? table.settings().checkpoint : kNever;
  return local.hurried ? 0 : table.settings().delay;
}

// Changes made before this time need wait no longer.
Nanoseconds FlushScheduler::cleared_until(Wait wait) const {
  const auto oldest = [&](List list) { return dirty_[list].empty() ? kNever : dirty_[list].first().time; };
  if (wait == to_replace) return std::min(oldest(timely), oldest(deferred));
  const Nanoseconds soon = std::min(oldest(timely), oldest(replacing));
  if (wait == to_remove_own) return soon;
  const Nanoseconds all = std::min({soon, oldest(deferred), oldest(scratch)});
  return all > removals_floor_ ? all : 0;
}

FlushScheduler::Probe FlushScheduler::probe(Transaction& tx, Handle<Local> local) {
  if (tx[local.ref].kind != Kind::file) return {};
  const Fd file = open_local(tx, local);
  if (file.get() == -ENOENT) report_wipe(context_);
  if (!file) return {};
  const bool has_writer = writers_.has_writer(tx[local.ref], file.get());
  struct stat status {};
  sys::fstat(file.get(), status);
  view::charge(tx, local.ref, status);
  return {has_writer, sys::file_time() - to_nanoseconds(status.st_ctim),
          to_nanoseconds(status.st_atim) >= to_nanoseconds(status.st_mtim)};
}

std::optional<Work> FlushScheduler::consider_file(Transaction& tx, Item& item, Handle<Local> handle,
                                                  bool link_is_idle) {
  const view::Table& table = context_.table;
  const Local& local = tx[handle.ref];
  const uint32_t serial = handle.serial;
  const FlushStatus flush_status = FlushStatus::of(table, handle.ref);
  const Nanoseconds now = tx.now();
  Work work{.type = Work::Type::flush,
            .deferred = flush_status.priority == FlushPriority::deferred,
            .destroys = flush_status.replaces,
            .directory = tx[local.first_name].parent.cell,
            .local = handle,
            .entry = table.handle(local.first_name),
            .destroyed_at = flush_status.replaced_at};
  if (local.kind != Kind::directory && item.list == unlisted) {
    work.type = Work::Type::evict;
    return work;
  }
  const Nanoseconds delay = delay_for(local, flush_status);
  const Probe seen = probe(tx, handle);
  item.measured = !seen.has_writer;
  const Nanoseconds interval =
      std::min(table.settings().checkpoint, draining_ || local.hurried ? kHurriedCheckpoint : kNever);
  // Another node could open a checkpoint, and lose its writes to the next one.
  const bool is_unsafe = table.settings().spans_nodes != 0 && !draining_;
  const Nanoseconds checkpoint_due = delay == kNever || local.kind != Kind::file || is_unsafe
                                         ? kNever
                                         : item.since + std::max(interval, seen.has_writer ? 0 : delay);
  const Nanoseconds quiet_since = std::max(local.touched_at, now - std::clamp<Nanoseconds>(seen.quiet_for, 0, now));
  const Nanoseconds closed_due = seen.has_writer || local.moving ? kNever : later(quiet_since, delay);
  Nanoseconds due = std::min(closed_due, local.moving ? kNever : checkpoint_due);
  if (closed_due != kNever && local.charged >= kLargeFile && !seen.has_been_read &&
      table.settings().sends_large_files_early != 0)
    due = std::min(due, std::max(quiet_since + kDelayForLargeFile, link_is_idle ? 0 : now + kDelayForLargeFile));
  if (due > now) {
    schedule(item, serial, std::min(due, seen.has_writer || local.moving ? next_look(now, local.touched_at) : kNever));
    return {};
  }
  if (flush_status.replaces && flush_status.replaced_at >= cleared_until(to_replace)) {
    schedule(item, serial, flush_status.replaced_at, to_replace);
    return {};
  }
  work.type = local.kind == Kind::directory ? Work::Type::make_directory
              : checkpoint_due <= now       ? Work::Type::checkpoint
                                            : Work::Type::flush;
  return work;
}

std::optional<Work> FlushScheduler::consider_tombstone(Transaction& tx, Item& item, Handle<Entry> handle) {
  const view::Table& table = context_.table;
  const Entry& entry = tx[handle.ref];
  const Wait wait = entry.precious() || entry.kept ? to_remove : to_remove_own;
  const bool spilled = wait == to_remove_own && view::action_of(table, handle.ref) == Action::scratch;
  if (!spilled && entry.hidden_at >= cleared_until(wait)) {
    schedule(item, handle.serial, entry.hidden_at, wait);
    return {};
  }
  if (has_tombstones_below(table, handle.ref)) return {};  // the last of them to go leaves an event
  return Work{.type = Work::Type::remove,
              .destroys = !spilled,
              .directory = entry.parent.cell,
              .entry = handle,
              .destroyed_at = entry.hidden_at};
}

std::vector<Work> FlushScheduler::take_due(bool link_is_idle) {
  view::Table& table = context_.table;
  const Nanoseconds now = sys::now();
  for (const Wait wait : {to_replace, to_remove, to_remove_own}) {
    for (const TimerQueue& parked = parked_[wait]; !parked.empty() && parked.first().time < cleared_until(wait);) {
      const uint32_t serial = parked.first().serial;
      schedule(items_.at(serial), serial, now);
    }
  }
  std::vector<Work> due;
  for (size_t count = 0; count < kMostPerTurn && next_due() <= now; ++count) {
    // The order of changes is known only if no event is left unread.
    Transaction tx{table};
    read_events(tx);
    if (next_due() > now) break;
    const uint32_t serial = timers_.first().serial;
    Item& item = items_.at(serial);
    schedule(item, serial, kNever);
    const Handle<Local> local = item.local(serial);
    const Handle<Entry> entry = item.entry(serial);
    if (local ? !table.alive(local) : !table.alive(entry) || !tx[entry.ref].removed) {
      forget(serial);
      continue;
    }
    const std::optional<Work> work =
        local ? consider_file(tx, item, local, link_is_idle) : consider_tombstone(tx, item, entry);
    if (!work) continue;
    item.busy = true;
    due.push_back(*work);
  }
  interleave(due, [](const Work& work) { return work.directory; });
  std::stable_partition(due.begin(), due.end(), [](const Work& work) { return !work.deferred; });
  return due;
}

void FlushScheduler::done(const Work& work, bool failed) {
  constexpr Nanoseconds kFirstRetry = 250 * kMillisecond;
  const auto found = items_.find(work.serial());
  if (found == items_.end()) return;
  Item& item = found->second;
  item.busy = false;
  item.failures = failed ? static_cast<uint8_t>(std::min(item.failures + 1, 6)) : 0;
  if (failed) return schedule(item, work.serial(), sys::now() + (kFirstRetry << item.failures) / 2);
  Transaction tx{context_.table};
  work.local ? review(tx, work.local) : review(tx, work.entry);
}

Batch FlushScheduler::select(bool scratch_too, bool with_tombstones, FunctionRef<bool(Ref<Entry>)> wanted) {
  read_events();
  view::Table& table = context_.table;
  const Transaction lock{table};
  Batch batch{.scratch_too = scratch_too};
  for (const auto& [serial, item] : items_) {
    const Handle<Local> local = item.local(serial);
    const Handle<Entry> entry = item.entry(serial);
    if (table.alive(local)) {
      if (item.list != unlisted && (scratch_too || item.list < scratch) && wanted(table[local.ref].first_name))
        batch.add_local(table, local.ref);
    } else if (with_tombstones && table.alive(entry) && table[entry.ref].removed && wanted(entry.ref)) {
      batch.add_tombstone(table, entry.ref);
    }
  }
  batch.interleave_directories(table);
  return batch;
}

Batch FlushScheduler::select_to_spill(size_t tier, int64_t bytes) {
  read_events();
  view::Table& table = context_.table;
  Transaction tx{table};
  Batch batch{.scratch_too = true};
  for (const TimerQueue& list : dirty_) {
    list.visit_while([&](TimerQueue::Mark mark) {
      if (static_cast<int64_t>(batch.bytes) >= bytes) return false;
      const Handle<Local> local = items_.at(mark.serial).local(mark.serial);
      if (!table.alive(local) || tx[local.ref].tier != tier || tx[local.ref].moving) return true;
      if (!probe(tx, local).has_writer) batch.add_local(table, local.ref);
      tx.commit();
      return true;
    });
  }
  batch.interleave_directories(table);
  return batch;
}

std::vector<Handle<Local>> FlushScheduler::take_clean(size_t tier, int64_t bytes) {
  read_events();
  std::vector<Handle<Local>> taken;
  for (auto& saved = clean_[tier]; bytes > 0 && !saved.empty(); saved.pop_front()) {
    const std::optional<Local> local = read_local(context_.table, saved.front());
    if (!local || local->dirty()) continue;
    taken.push_back(saved.front());
    bytes -= local->charged;
  }
  return taken;
}

void FlushScheduler::put_back_clean(size_t tier, const std::vector<Handle<Local>>& locals) {
  clean_[tier].insert(clean_[tier].end(), locals.begin(), locals.end());
}

std::vector<Handle<Entry>> FlushScheduler::take_written_in_place() {
  read_events();
  std::vector<Handle<Entry>> taken;
  for (const auto& item : std::exchange(written_in_place_, {})) taken.push_back(item.second);
  return taken;
}

std::vector<Handle<Local>> FlushScheduler::files_being_written() {
  read_events();
  std::vector<Handle<Local>> open;
  for (auto& [serial, item] : items_) {
    if (item.measured || item.is_tombstone) continue;
    const Handle<Local> local = item.local(serial);
    Transaction tx{context_.table};
    item.measured = !context_.table.alive(local) || !probe(tx, local).has_writer;
    if (!item.measured) open.push_back(local);
  }
  return open;
}

}  // namespace sea::mover
