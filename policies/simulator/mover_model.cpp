#include "policies/simulator/mover_model.h"

#include <algorithm>
#include <unordered_map>

namespace sea::simulator {

bool MoverModel::is_timely(uint32_t entry) const {
  const Action action = run_.action_of(entry);
  return action != Action::defer && action != Action::scratch;
}

void MoverModel::note_change(uint32_t entry) {
  FileState& file = run_.files[entry];
  if (file.is_removed) return;
  ++file.changes;
  if (!std::exchange(file.is_unsaved, true)) unsaved_.emplace(file.unsaved_since = run_.clock.now(), entry);
  has_deferred_ |= run_.action_of(entry) == Action::defer;
  if (!is_timely(entry)) return;
  if (!file.has_writer) return set_alarm(delayed_, entry, run_.settings.flush.delay);
  set_alarm(checkpoints_, entry, run_.settings.flush.checkpoint);
}

void MoverModel::note_rename(uint32_t entry) {
  if (run_.files[entry].is_unsaved) note_change(entry);
}

void MoverModel::mark_saved(uint32_t entry) {
  FileState& file = run_.files[entry];
  if (std::exchange(file.is_unsaved, false)) unsaved_.erase({file.unsaved_since, entry});
}

void MoverModel::note_removal(uint32_t entry) {
  FileState& file = run_.files[entry];
  file.is_removed = true;
  ++file.changes;
  mark_saved(entry);
  if (!file.has_writer) tiers_.drop(entry);
  if (!file.on_base) return;
  // What the base had goes only after all that the job wrote earlier.
  if (file.is_precious && has_deferred_) return;
  if (file.is_precious) return set_alarm(delayed_, entry, run_.settings.flush.delay);
  enqueue(entry);
}

void MoverModel::set_alarm(AlarmLine& line, uint32_t entry, Nanoseconds delay) {
  line.alarms.push_back({run_.clock.sleep(delay).until, entry, run_.files[entry].changes});
  if (!std::exchange(line.is_watched, true)) run_.clock.spawn(watch(line));
}

Task<> MoverModel::watch(AlarmLine& line) {
  for (; !line.alarms.empty() && !run_.is_ending; line.alarms.pop_front()) {
    const Alarm alarm = line.alarms.front();
    co_await run_.clock.until(alarm.time);
    const FileState& file = run_.files[alarm.entry];
    const bool is_due =
        &line == &delayed_ ? file.changes == alarm.changes
                           : file.has_writer && run_.clock.now() - file.unsaved_since >= run_.settings.flush.checkpoint;
    if (is_due && (file.is_removed || (file.is_unsaved && is_timely(alarm.entry)))) enqueue(alarm.entry);
  }
  line.is_watched = false;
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
    co_await save(entry);
    tiers_.more_room.wake_all(run_.clock);
  }
  co_return {};
}

Task<> MoverModel::make_on_base(uint32_t directory, size_t depth) {
  if (directory == kNone || run_.files[directory].on_base || depth == kDeepest) co_return {};
  const uint32_t parent = run_.base.directory_of(directory);
  co_await make_on_base(parent, depth + 1);
  FileState& state = run_.files[directory];
  co_await state.saving.enter();
  if (!state.on_base) {
    co_await run_.base.ask_in(parent, requests::kLookUp + requests::kCreate);
    state.listed_until = run_.clock.now() + kListingsTrustedFor;
  }
  has_changed_base_ = state.on_base = true;
  state.saving.leave(run_.clock);
  co_return {};
}

// Under a temporary name: create, data, times, fsync, rename. False if the job changed the file meanwhile.
Task<bool> MoverModel::publish(uint32_t entry) {
  FileState& file = run_.files[entry];
  const uint32_t changes = file.changes;
  const bool is_checkpoint = file.has_writer;
  const auto is_current = [&] { return is_checkpoint ? !file.is_removed : file.changes == changes; };
  const uint32_t directory = run_.base.directory_of(entry);
  co_await run_.base.ask_in(directory, requests::kLookUp + requests::kCreate);
  const bool narrows = run_.decision_of(entry).narrow && !is_checkpoint && !file.is_spilling &&
                       run_.workload.paths[run_.base.path_of(entry)].text.ends_with(".npy");
  const int64_t saved = narrows ? run_.base.size_of(entry) / 2 : 0;
  const bool is_whole = co_await run_.base.write(entry, run_.base.size_of(entry) - saved, is_current);
  if (is_whole) run_.outcome.bytes_saved += saved;
  if (std::exchange(file.is_spilling, false) && is_whole) run_.outcome.bytes_spilled += run_.base.size_of(entry);
  if (is_whole) co_await run_.base.ask(requests::kAlter + requests::kSync);
  const bool is_wanted = is_current();
  co_await run_.base.ask_in(directory, is_wanted ? requests::kRename : requests::kRemove);
  has_changed_base_ = true;
  file.on_base |= is_wanted;
  co_return file.changes == changes;
}

Task<> MoverModel::save(uint32_t entry) {
  FileState& file = run_.files[entry];
  if (file.is_unsaved) {
    const bool is_directory = run_.workload.entries[entry].type == Entry::directory;
    co_await make_on_base(is_directory ? entry : run_.base.directory_of(entry));
    if (is_directory) mark_saved(entry);
  }
  co_await file.saving.enter();
  if (file.is_unsaved) {
    const bool is_level = co_await publish(entry);
    if (is_level || (file.has_writer && !file.is_removed)) mark_saved(entry);
    if (!is_level && file.has_writer) note_change(entry);
    if (is_level && file.tier != kNoTier) tiers_.note_saved(entry);
    if (is_level && !file.has_writer && run_.action_of(entry) == Action::move) tiers_.drop(entry);
  }
  if (file.is_removed && std::exchange(file.on_base, false))
    co_await run_.base.ask_in(run_.base.directory_of(entry), requests::kLookUp + requests::kRemove);
  file.saving.leave(run_.clock);
  co_return {};
}

Task<bool> MoverModel::spill(uint8_t tier, int64_t bytes) {
  const int64_t target = bytes + tiers_.capacity(tier) / 4 + 1;
  for (bool has_begun = false;;) {
    tiers_.evict(tier, target);
    if (tiers_.room_in(tier) > bytes) co_return true;
    if (!std::exchange(has_begun, true)) {
      std::vector<uint32_t> chosen;
      int64_t room = tiers_.room_in(tier);
      for (const Action last : {Action::move, Action::defer, Action::scratch}) {
        for (auto each = unsaved_.begin(); each != unsaved_.end() && room < target; ++each) {
          FileState& file = run_.files[each->second];
          const Action action = is_timely(each->second) ? Action::move : run_.action_of(each->second);
          if (action != last || file.tier != tier || file.has_writer || file.charged == 0) continue;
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

Task<> MoverModel::hand_over(uint32_t entry) {
  co_await save(entry);
  mark_saved(entry);
  tiers_.drop(entry);
  co_return {};
}

Task<> MoverModel::pack(uint32_t directory, int64_t bytes) {
  const uint32_t parent = run_.base.directory_of(directory);
  const auto always = [] { return true; };
  co_await make_on_base(parent);
  co_await run_.base.ask_in(parent, requests::kLookUp + requests::kCreate);
  co_await run_.base.write(directory, bytes, always);
  co_await run_.base.ask(requests::kAlter + requests::kSync);
  // With the marker by which nodes take turns.
  co_await run_.base.ask_in(parent, requests::kLookUp + requests::kCreate + requests::kRename + requests::kRemove);
  has_changed_base_ = true;
  co_return {};
}

Task<> MoverModel::pack_all() {
  std::map<uint32_t, int64_t> archives;
  for (uint32_t entry = 0; entry < run_.files.size(); ++entry) {
    const FileState& file = run_.files[entry];
    if (!run_.is_packed(entry) || file.is_removed || file.is_precious || file.changes == 0) continue;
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
  for (const auto& [since, entry] : unsaved_) {
    if (run_.action_of(entry) != Action::scratch) kept.push_back(entry);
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
    mark_saved(entry);
    gone.push_back(entry);
  }
  enqueue_interleaved(gone);
  co_await workers_.finished();
  // Directories are synced and given their times, side by side.
  if (has_changed_base_) co_await run_.base.ask(requests::kSync);
  co_return {};
}

}  // namespace sea::simulator
