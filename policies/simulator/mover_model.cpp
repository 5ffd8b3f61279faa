#include "policies/simulator/mover_model.h"
#include "policies/schedule/flush_order.h"

#include <algorithm>
#include <unordered_map>

namespace sea::simulator {
namespace {

using schedule::FlushPriority;

constexpr std::array kPriorities{FlushPriority::timely, FlushPriority::deferred, FlushPriority::scratch};

FlushPriority priority_of(Action action) {
  if (action == Action::scratch) return FlushPriority::scratch;
  return action == Action::defer ? FlushPriority::deferred : FlushPriority::timely;
}

schedule::Pending pending(FlushPriority priority) {
  if (priority == FlushPriority::scratch) return schedule::Pending::scratch;
  return priority == FlushPriority::deferred ? schedule::Pending::deferred : schedule::Pending::timely;
}

}  // namespace

void MoverModel::note_change(uint32_t entry) {
  FileState& file = run_.files[entry];
  if (file.is_removed) return;
  ++file.changes;
  file.touched_at = run_.clock.now();
  if (!std::exchange(file.is_dirty, true)) file.dirty_since = file.touched_at;
  dirty(file.priority).erase({file.dirty_since, entry});
  file.priority = priority_of(run_.action_of(entry));
  if (run_.workload.entries[entry].type != Entry::directory) dirty(file.priority).emplace(file.dirty_since, entry);
  consider(entry);
}

void MoverModel::note_rename(uint32_t entry) {
  if (run_.files[entry].is_dirty) note_change(entry);
}

void MoverModel::mark_clean(uint32_t entry) {
  FileState& file = run_.files[entry];
  if (std::exchange(file.is_dirty, false)) dirty(file.priority).erase({file.dirty_since, entry});
  release_removals();
}

void MoverModel::note_removal(uint32_t entry) {
  FileState& file = run_.files[entry];
  file.is_removed = true;
  ++file.changes;
  if (!file.has_writer) tiers_.drop(entry);
  const bool was_spilled = run_.action_of(entry) == Action::scratch;
  if (file.on_base && was_spilled) enqueue(entry);
  if (file.on_base && !was_spilled) removals_[file.is_pre_existing ? 1 : 0].emplace_back(run_.clock.now(), entry);
  mark_clean(entry);
}

void MoverModel::release_removals() {
  for (const bool of_pre_existing : {false, true}) {
    std::deque<Mark>& waiting = removals_[of_pre_existing ? 1 : 0];
    const auto holds_it_up = [&](FlushPriority priority) {
      return must_precede(pending(priority), schedule::destruction_of_removal(of_pre_existing, false)) &&
             !dirty(priority).empty() && dirty(priority).begin()->first <= waiting.front().first;
    };
    for (; !waiting.empty() && !run_.is_ending && std::ranges::none_of(kPriorities, holds_it_up); waiting.pop_front()) {
      if (run_.files[waiting.front().second].is_removed) enqueue(waiting.front().second);
    }
  }
}

void MoverModel::consider(uint32_t entry) {
  FileState& file = run_.files[entry];
  if (!file.is_dirty || file.is_queued || file.is_flushing || run_.is_ending) return;
  const schedule::TimingSettings settings{.delay = run_.settings.flush.delay,
                                          .checkpoint = run_.settings.flush.checkpoint,
                                          .flushes_large_files_early = !run_.settings.flush.delay_is_given,
                                          .rules_are_learned = run_.settings.rules_are_learned};
  const bool is_directory = run_.workload.entries[entry].type == Entry::directory;
  const schedule::DirtyFile facts{.priority = file.priority,
                                  .is_directory = is_directory,
                                  .is_regular = !is_directory,
                                  .size = file.charged,
                                  .touched_at = file.touched_at,
                                  .is_early = run_.decision_of(entry).early,
                                  .dirty_since = file.dirty_since,
                                  .has_writer = file.has_writer,
                                  .has_been_read = file.has_been_read};
  const schedule::Due due = when_due(settings, facts, run_.clock.now(), workers_.running() + run_.transfers_in == 0);
  if (due.verdict != schedule::Due::Verdict::wait) return enqueue(entry);
  // The mover polls an open file to see it closed. The model is told, so it can sleep until the checkpoint.
  const Nanoseconds next_look = file.has_writer ? checkpoint_due(settings, facts) : due.next_look;
  if (next_look < file.next_look) run_.clock.spawn(consider_at(entry, file.next_look = next_look));
}

Task<> MoverModel::consider_at(uint32_t entry, Nanoseconds time) {
  co_await run_.clock.until(time);
  // The clock stops at the end of time, where looking again would never end.
  if (run_.files[entry].next_look != time || run_.clock.now() < time) co_return {};
  run_.files[entry].next_look = schedule::kNever;
  consider(entry);
  co_return {};
}

void MoverModel::enqueue(uint32_t entry) {
  if (std::exchange(run_.files[entry].is_queued, true)) return;
  queue_.push_back(entry);
  if (workers_.running() < kFilesInFlight) workers_.spawn(work());
}

// Directories first, and then files by turns from each directory.
void MoverModel::enqueue_interleaved(const std::vector<uint32_t>& entries) {
  std::unordered_map<uint32_t, uint32_t> turns;
  std::vector<std::pair<uint32_t, uint32_t>> order;
  for (const uint32_t entry : entries) {
    const bool is_directory = run_.workload.entries[entry].type == Entry::directory;
    order.emplace_back(is_directory ? 0 : ++turns[run_.base.directory_of(entry)], entry);
  }
  std::ranges::sort(order);
  for (const auto& [turn, entry] : order) enqueue(entry);
}

Task<> MoverModel::work() {
  while (!queue_.empty()) {
    const uint32_t entry = queue_.front();
    queue_.pop_front();
    run_.files[entry].is_queued = false;
    co_await flush(entry);
    tiers_.more_room.wake_all(run_.clock);
  }
  co_return {};
}

Task<> MoverModel::make_on_base(uint32_t directory, size_t depth) {
  if (directory == kNone || run_.files[directory].on_base || depth == kDeepest) co_return {};
  const uint32_t parent = run_.base.directory_of(directory);
  co_await make_on_base(parent, depth + 1);
  FileState& state = run_.files[directory];
  co_await state.flushing.acquire();
  if (!state.on_base) {
    co_await run_.base.admit(2);  // mkdir and open
    co_await run_.base.ask_in(parent, requests::kLookUp + requests::kCreate);
    state.listed_until = run_.clock.now() + kListingsTrustedFor;
  }
  has_changed_base_ = state.on_base = true;
  state.flushing.release(run_.clock);
  co_return {};
}

// Under a temporary name: create, data, times, fsync and close. False if `wanted` stopped it.
Task<bool> MoverModel::write_temporary(uint32_t entry, int64_t bytes, FunctionRef<bool()> wanted) {
  co_await run_.base.admit(1);
  co_await run_.base.ask_in(run_.base.directory_of(entry), requests::kLookUp + requests::kCreate);
  const bool is_whole = co_await run_.base.write(entry, bytes, wanted, Capped::yes);
  co_await run_.base.admit(is_whole ? 3 : 1);
  if (is_whole) co_await run_.base.ask(requests::kAlter + requests::kSync);
  has_changed_base_ = true;
  co_return is_whole;
}

// False if the job changed the file meanwhile.
Task<bool> MoverModel::publish(uint32_t entry) {
  FileState& file = run_.files[entry];
  const uint32_t changes = file.changes;
  const bool is_checkpoint = file.has_writer;
  const auto is_current = [&] { return is_checkpoint ? !file.is_removed : file.changes == changes; };
  const uint32_t directory = run_.base.directory_of(entry);
  const bool narrows = run_.decision_of(entry).narrow && !is_checkpoint && !file.is_spilling &&
                       run_.workload.paths[run_.base.path_of(entry)].text.ends_with(".npy");
  const int64_t saved = narrows ? run_.base.size_of(entry) / 2 : 0;
  const bool is_whole = co_await write_temporary(entry, run_.base.size_of(entry) - saved, is_current);
  if (is_whole) run_.outcome.bytes_saved += saved;
  if (std::exchange(file.is_spilling, false) && is_whole) run_.outcome.bytes_spilled += run_.base.size_of(entry);
  const bool is_wanted = is_current();
  co_await run_.base.admit(1);
  co_await run_.base.ask_in(directory, is_wanted ? requests::kRename : requests::kRemove);
  file.on_base |= is_wanted;
  co_return file.changes == changes;
}

Task<> MoverModel::flush(uint32_t entry) {
  FileState& file = run_.files[entry];
  file.is_flushing = true;
  if (file.is_dirty) {
    const bool is_directory = run_.workload.entries[entry].type == Entry::directory;
    co_await make_on_base(is_directory ? entry : run_.base.directory_of(entry));
    if (is_directory) mark_clean(entry);
  }
  co_await file.flushing.acquire();
  if (file.is_dirty) {
    const bool is_level = co_await publish(entry);
    if (is_level || (file.has_writer && !file.is_removed)) mark_clean(entry);
    if (!is_level && file.has_writer) note_change(entry);
    if (is_level && file.tier != kNoTier) tiers_.note_clean(entry);
    if (is_level && !file.has_writer && run_.action_of(entry) == Action::move) tiers_.drop(entry);
  }
  if (file.is_removed && std::exchange(file.on_base, false)) {
    co_await run_.base.admit(1);
    co_await run_.base.ask_in(run_.base.directory_of(entry), requests::kLookUp + requests::kRemove);
  }
  file.flushing.release(run_.clock);
  file.is_flushing = false;
  consider(entry);
  co_return {};
}

Task<bool> MoverModel::spill(uint8_t tier, int64_t bytes) {
  const int64_t target = schedule::spill_target(bytes, tiers_.capacity(tier));
  for (bool has_begun = false;;) {
    tiers_.evict(tier, target);
    if (tiers_.room_in(tier) > bytes) co_return true;
    if (!std::exchange(has_begun, true)) {
      std::vector<uint32_t> chosen;
      int64_t room = tiers_.room_in(tier);
      for (const std::set<Mark>& files : dirty_) {
        for (auto each = files.begin(); each != files.end() && room < target; ++each) {
          FileState& file = run_.files[each->second];
          if (file.tier != tier || file.has_writer || file.charged == 0) continue;
          chosen.push_back(each->second);
          room += file.charged;
          file.is_spilling = true;
        }
      }
      if (chosen.empty()) co_return false;
      enqueue_interleaved(chosen);
    }
    if (workers_.running() == 0) co_return false;
    co_await tiers_.more_room.wait();
  }
}

Task<> MoverModel::flush_and_evict(uint32_t entry) {
  co_await flush(entry);
  mark_clean(entry);
  tiers_.drop(entry);
  co_return {};
}

Task<> MoverModel::pack(uint32_t directory, int64_t bytes) {
  const uint32_t parent = run_.base.directory_of(directory);
  const auto always = [] { return true; };
  co_await make_on_base(parent);
  co_await write_temporary(directory, bytes, always);
  // The rename, with the lock file that other nodes respect.
  co_await run_.base.admit(3);
  co_await run_.base.ask_in(parent, requests::kLookUp + requests::kCreate + requests::kRename + requests::kRemove);
  co_return {};
}

Task<> MoverModel::pack_all() {
  std::map<uint32_t, int64_t> archives;
  for (uint32_t entry = 0; entry < run_.files.size(); ++entry) {
    const FileState& file = run_.files[entry];
    if (!run_.is_packed(entry) || file.is_removed || file.is_pre_existing || file.changes == 0) continue;
    uint32_t top = entry;
    for (size_t depth = 0; top != kNone && !run_.decision_of(top).is_top_of_pack; ++depth)
      top = depth < kDeepest ? run_.base.directory_of(top) : kNone;
    if (top == kNone) continue;
    archives[top] += run_.base.size_of(entry);
    ++run_.outcome.files_saved;
  }
  run_.outcome.files_saved -= static_cast<int64_t>(archives.size());
  Group packers{run_.clock};
  for (const auto& [top, bytes] : archives) packers.spawn(pack(top, bytes));
  co_await packers.finished();
  co_return {};
}

Task<> MoverModel::finish() {
  run_.is_ending = true;
  std::vector<uint32_t> kept;
  for (uint32_t entry = 0; entry < run_.files.size(); ++entry) {
    if (run_.files[entry].is_dirty && run_.action_of(entry) != Action::scratch) kept.push_back(entry);
  }
  enqueue_interleaved(kept);
  co_await workers_.finished();

  co_await pack_all();
  std::vector<uint32_t> gone;
  for (uint32_t entry = 0; entry < run_.files.size(); ++entry) {
    FileState& file = run_.files[entry];
    const bool is_file = run_.workload.entries[entry].type == Entry::file;
    file.is_removed |= is_file && run_.action_of(entry) == Action::scratch;
    if (!file.is_removed || !file.on_base) continue;
    mark_clean(entry);
    gone.push_back(entry);
  }
  enqueue_interleaved(gone);
  co_await workers_.finished();
  // Directories are synced and given their times, side by side.
  if (has_changed_base_) co_await run_.base.ask(requests::kSync);
  co_return {};
}

}  // namespace sea::simulator
