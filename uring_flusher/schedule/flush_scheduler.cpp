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

bool Backlog::read_hints() {
  Transaction tx{context_.table};
  return read_hints(tx);
}

bool Backlog::read_hints(Transaction& tx) {
  const view::Table& table = context_.table;
  if (table.state().hints_read == table.state().hints_written && !table.state().hints_lost) return false;
  static_cast<void>(tx.admit());  // for a job that cannot grow the table itself
  const auto& hints = table.header().hints;
  while (table.state().hints_read != table.state().hints_written) {
    const view::Hint hint = hints[tx.edit_state().hints_read++ % hints.size()];
    if (hint.about == view::Hint::read) {
      reads_.push_back(hint);
    } else if (hint.about == view::Hint::input) {
      note_input(hint);
    } else {
      hint.local ? review(tx, hint.local) : review_below(tx, hint.entry);
    }
    tx.commit();
  }
  if (std::exchange(tx.edit_state().hints_lost, false)) {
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

void Backlog::note_input(const view::Hint& hint) {
  ++inputs_.files;
  inputs_.bytes += hint.size;
  if (context_.table.alive(hint.entry) && inputs_.first.size() < Inputs::kMostNamed)
    inputs_.first.emplace_back(locked_relative_path(context_.table, hint.entry.ref), hint.size);
}

void Backlog::read_everything() {
  Transaction tx{context_.table};
  tx.edit_state().hints_lost = true;
  read_hints(tx);
}

void Backlog::rush() {
  if (!std::exchange(rushing_, true)) read_everything();
}

void Backlog::review_below(Transaction& tx, Handle<Entry> top) {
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

void Backlog::review(Transaction& tx, Handle<Local> handle) {
  const view::Table& table = context_.table;
  if (!table.alive(handle)) return forget(handle.serial);
  if (tx[handle.ref].hinted) tx.edit(handle.ref).hinted = false;
  const Local& local = tx[handle.ref];
  const bool is_directory = local.kind == Kind::directory;
  const Standing standing = Standing::of(table, handle.ref);
  const bool behind = local.unsaved() || (!is_directory && standing.unpublished);
  if (!behind && standing.narrowed) {
    // It can still be spilled, in full.
    Item& item = items_[handle.serial];
    item.cell = handle.ref.cell;
    item.measured = true;
    enlist(item, handle.serial, narrowed, local.touched_at);
    return schedule(item, handle.serial, kNever);
  }
  if (!behind && (is_directory || !standing.evicts)) {
    if (!is_directory) remember_saved(tx, handle);
    return forget(handle.serial);
  }
  Item& item = items_[handle.serial];
  item.cell = handle.ref.cell;
  item.measured = local.kind != Kind::file || !behind;
  const List list = !behind || is_directory                 ? unlisted
                    : standing.urgency == Urgency::scratch  ? (standing.packed ? deferred : scratch)
                    : standing.replaces                     ? replacing
                    : standing.urgency == Urgency::deferred ? deferred
                                                            : timely;
  enlist(item, handle.serial, list, local.unsaved() ? local.unsaved_since : tx.now());
  if (item.busy || (item.failures > 0 && item.due != kNever)) return;
  const Nanoseconds due = behind ? later(local.touched_at, delay_for(local, standing)) : tx.now();
  const Nanoseconds look = item.measured ? kNever : tx.now() + kSoonestLook;
  // Never later than it was, or a file that the job keeps opening would never be looked at.
  schedule(item, handle.serial, std::min({due, look, item.wait == not_parked ? item.due : kNever}));
}

void Backlog::review(Transaction& tx, Handle<Entry> handle) {
  if (context_.table.alive(handle) && tx[handle.ref].unsynced) written_in_place_.emplace(handle.serial, handle);
  if (!context_.table.alive(handle) || !tx[handle.ref].removed) return forget(handle.serial);
  Item& item = items_[handle.serial];
  item.cell = handle.ref.cell;
  item.is_tombstone = true;
  if (tx[handle.ref].precious()) latest_removal_ = std::max(latest_removal_, tx[handle.ref].hidden_at);
  if (!item.busy && (item.failures == 0 || item.due == kNever)) schedule(item, handle.serial, tx.now());
}

void Backlog::schedule(Item& item, uint32_t serial, Nanoseconds due, Wait wait) {
  const auto queue = [&]() -> Timeline& { return item.wait == not_parked ? timers_ : parked_[item.wait]; };
  if (item.due != kNever) queue().erase({item.due, serial});
  item.due = due;
  item.wait = wait;
  if (due != kNever) queue().insert({due, serial});
}

void Backlog::enlist(Item& item, uint32_t serial, List list, Nanoseconds since) {
  if (item.list == list && item.since == since) return;
  if (item.list != unlisted) unsaved_[item.list].erase({item.since, serial});
  item.list = list;
  item.since = since;
  if (list != unlisted) unsaved_[list].insert({since, serial});
}

void Backlog::forget(uint32_t serial) {
  const auto found = items_.find(serial);
  if (found == items_.end()) return;
  schedule(found->second, serial, kNever);
  enlist(found->second, serial, unlisted, 0);
  items_.erase(found);
}

void Backlog::remember_saved(Transaction& tx, Handle<Local> local) {
  const view::Table& table = context_.table;
  if (tx[local.ref].charged == 0) return;
  auto& saved = saved_[tx[local.ref].tier];
  saved.push_back(local);
  if (saved.size() < 2 * table.state().entries + 1024) return;
  std::unordered_set<uint32_t> seen;
  std::erase_if(saved, [&](Handle<Local> other) { return !table.alive(other) || !seen.insert(other.serial).second; });
}

void Backlog::remember_copy(Handle<Local> copy) {
  Transaction tx{context_.table};
  if (context_.table.alive(copy)) remember_saved(tx, copy);
}

Nanoseconds Backlog::delay_for(const Local& local, const Standing& standing) const {
  const view::Table& table = context_.table;
  if (standing.urgency == Urgency::scratch) return kNever;
  if (rushing_ || standing.at_once || table.state().writes_through()) return 0;
  // It may be a checkpoint, which nobody has agreed to risk.
  if (standing.urgency == Urgency::deferred && table.settings().rules_are_remembered != 0)
    return local.hurried ? 0 : kUsualDelay;
  // Another node may be waiting for a marker or a lock file, and a guess must not keep that from it for good.
  const bool may_be_signal =
      table.settings().rules_are_learned != 0 && local.kind != Kind::directory && local.charged <= kLargestSignal;
  if (standing.urgency == Urgency::deferred) return may_be_signal ? table.settings().checkpoint : kNever;
  return local.hurried ? 0 : table.settings().delay;
}

// Changes made before this time need wait no longer.
Nanoseconds Backlog::cleared_until(Wait wait) const {
  const auto oldest = [&](List list) { return unsaved_[list].empty() ? kNever : unsaved_[list].first().time; };
  if (wait == to_replace) return std::min(oldest(timely), oldest(deferred));
  const Nanoseconds soon = std::min(oldest(timely), oldest(replacing));
  if (wait == to_remove_own) return soon;
  const Nanoseconds all = std::min({soon, oldest(deferred), oldest(scratch)});
  return all > removals_floor_ ? all : 0;
}

Backlog::Probe Backlog::probe(Transaction& tx, Handle<Local> local) {
  if (tx[local.ref].kind != Kind::file) return {};
  const Fd file = open_local(tx, local);
  if (file.get() == -ENOENT) report_wipe(context_);
  if (!file) return {};
  const bool has_writer = openers_.has_writer(tx[local.ref], file.get());
  struct stat status {};
  sys::fstat(file.get(), status);
  view::charge(tx, local.ref, status);
  return {has_writer, sys::file_time() - to_nanoseconds(status.st_ctim),
          to_nanoseconds(status.st_atim) >= to_nanoseconds(status.st_mtim)};
}

std::optional<Work> Backlog::consider_file(Transaction& tx, Item& item, Handle<Local> handle, bool link_is_idle) {
  const view::Table& table = context_.table;
  const Local& local = tx[handle.ref];
  const uint32_t serial = handle.serial;
  const Standing standing = Standing::of(table, handle.ref);
  const Nanoseconds now = tx.now();
  Work work{.type = Work::Type::save,
            .deferred = standing.urgency == Urgency::deferred,
            .destroys = standing.replaces,
            .directory = tx[local.first_name].parent.cell,
            .local = handle,
            .entry = table.handle(local.first_name),
            .destroyed_at = standing.replaced_at};
  if (local.kind != Kind::directory && item.list == unlisted) {
    work.type = Work::Type::evict;
    return work;
  }
  const Nanoseconds delay = delay_for(local, standing);
  const Probe seen = probe(tx, handle);
  item.measured = !seen.has_writer;
  const Nanoseconds interval =
      std::min(table.settings().checkpoint, rushing_ || local.hurried ? kHurriedCheckpoint : kNever);
  // Another node could open a checkpoint, and lose its writes to the next one.
  const bool is_unsafe = table.settings().spans_nodes != 0 && !rushing_;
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
  if (standing.replaces && standing.replaced_at >= cleared_until(to_replace)) {
    schedule(item, serial, standing.replaced_at, to_replace);
    return {};
  }
  work.type = local.kind == Kind::directory ? Work::Type::make_directory
              : checkpoint_due <= now       ? Work::Type::checkpoint
                                            : Work::Type::save;
  return work;
}

std::optional<Work> Backlog::consider_tombstone(Transaction& tx, Item& item, Handle<Entry> handle) {
  const view::Table& table = context_.table;
  const Entry& entry = tx[handle.ref];
  const Wait wait = entry.precious() || entry.kept ? to_remove : to_remove_own;
  const bool spilled = wait == to_remove_own && view::action_of(table, handle.ref) == Action::scratch;
  if (!spilled && entry.hidden_at >= cleared_until(wait)) {
    schedule(item, handle.serial, entry.hidden_at, wait);
    return {};
  }
  if (has_tombstones_below(table, handle.ref)) return {};  // the last of them to go leaves a hint
  return Work{.type = Work::Type::remove,
              .destroys = !spilled,
              .directory = entry.parent.cell,
              .entry = handle,
              .destroyed_at = entry.hidden_at};
}

std::vector<Work> Backlog::take_due(bool link_is_idle) {
  view::Table& table = context_.table;
  const Nanoseconds now = sys::now();
  for (const Wait wait : {to_replace, to_remove, to_remove_own}) {
    for (const Timeline& parked = parked_[wait]; !parked.empty() && parked.first().time < cleared_until(wait);) {
      const uint32_t serial = parked.first().serial;
      schedule(items_.at(serial), serial, now);
    }
  }
  std::vector<Work> due;
  for (size_t count = 0; count < kMostPerTurn && next_due() <= now; ++count) {
    // The order of changes is known only if no hint is left unread.
    Transaction tx{table};
    read_hints(tx);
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

void Backlog::done(const Work& work, bool failed) {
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

Batch Backlog::select(bool scratch_too, bool with_tombstones, FunctionRef<bool(Ref<Entry>)> wanted) {
  read_hints();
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

Batch Backlog::select_to_spill(size_t tier, int64_t bytes) {
  read_hints();
  view::Table& table = context_.table;
  Transaction tx{table};
  Batch batch{.scratch_too = true};
  for (const Timeline& list : unsaved_) {
    list.visit_while([&](Timeline::Mark mark) {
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

std::vector<Handle<Local>> Backlog::take_saved(size_t tier, int64_t bytes) {
  read_hints();
  std::vector<Handle<Local>> taken;
  for (auto& saved = saved_[tier]; bytes > 0 && !saved.empty(); saved.pop_front()) {
    const std::optional<Local> local = read_local(context_.table, saved.front());
    if (!local || local->unsaved()) continue;
    taken.push_back(saved.front());
    bytes -= local->charged;
  }
  return taken;
}

void Backlog::put_back_saved(size_t tier, const std::vector<Handle<Local>>& locals) {
  saved_[tier].insert(saved_[tier].end(), locals.begin(), locals.end());
}

std::vector<Handle<Entry>> Backlog::take_written_in_place() {
  read_hints();
  std::vector<Handle<Entry>> taken;
  for (const auto& item : std::exchange(written_in_place_, {})) taken.push_back(item.second);
  return taken;
}

std::vector<Handle<Local>> Backlog::files_being_written() {
  read_hints();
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
