#include "policies/simulator/view_model.h"

namespace sea::simulator {
namespace {

// Sea's own work, from timing empty jobs and loops of single calls on tmpfs.
constexpr Nanoseconds kStartAndEnd = 10 * kMillisecond;
constexpr Nanoseconds kPerProgram = 400'000;
constexpr Nanoseconds kPerNewFile = 30'000;
constexpr Nanoseconds kPerCall = 1'300;
constexpr int kRequestsToStart = 3;
constexpr uint8_t kMissesToList = 2;

Nanoseconds work_for(const JobCall& step) {
  if (step.kind == JobCall::exec) return kPerProgram;
  return step.kind == JobCall::create || step.kind == JobCall::make_directory ? kPerNewFile : kPerCall;
}

}  // namespace

ViewModel::ViewModel(RunModel& run) : run_{run}, tiers_{run}, mover_{run, tiers_}, prefetcher_{run, tiers_} {
  run.files.resize(run.workload.entries.size());
  for (size_t entry = 0; entry < run.files.size(); ++entry)
    run.files[entry].on_base = run.files[entry].is_pre_existing = run.workload.entries[entry].existed;
}

Task<> ViewModel::start() {
  co_await run_.clock.sleep(kStartAndEnd);
  co_await run_.base.ask(kRequestsToStart);
  run_.clock.spawn(prefetcher_.follow_rules());
  co_return {};
}

bool ViewModel::is_local(uint32_t entry) const {
  const FileState& file = run_.files[entry];
  return file.tier != kNoTier && !file.is_cache_file;
}

Task<> ViewModel::list(uint32_t directory) {
  FileState& state = run_.files[directory];
  if (!state.on_base || run_.clock.now() < state.listed_until) co_return {};
  co_await run_.base.list(directory);
  state.listed_until = run_.clock.now() + kListingsTrustedFor;
  state.misses = 0;
  co_return {};
}

// Learns whether the base has a name. A directory that it lacks, or a fresh listing, answers for nothing.
Task<> ViewModel::find(uint32_t entry) {
  const uint32_t directory = run_.base.directory_of(entry);
  if (directory == kNone || run_.files[entry].tier != kNoTier) co_return {};
  FileState& above = run_.files[directory];
  if (!above.on_base || run_.clock.now() < above.listed_until) co_return {};
  if (!run_.files[entry].on_base && above.misses++ >= kMissesToList) {
    co_await list(directory);
  } else {
    co_await run_.base.reach(entry);
  }
  co_return {};
}

Task<uint8_t> ViewModel::choose_tier(uint32_t entry) {
  uint8_t chosen = tiers_.with_room(run_.decision_of(entry).expected_size);
  if (chosen == kNoTier) chosen = tiers_.with_room(0);
  for (uint8_t tier = 0; chosen == kNoTier && tier < tiers_.count(); ++tier) {
    const bool has_room = co_await mover_.spill(tier, 0);
    if (has_room) chosen = tier;
  }
  co_return chosen;
}

Task<> ViewModel::create(const JobCall& step) {
  const Action action = run_.action_of(step.entry);
  FileState& file = run_.files[step.entry];
  // Other nodes may be appending to the same log.
  const bool is_shared = action == Action::direct || (step.appends && action != Action::scratch);
  uint8_t tier = kNoTier;
  if (!is_shared) {
    co_await find(step.entry);
    tier = 0;  // directories and links take no room
    if (step.writes) tier = co_await choose_tier(step.entry);
  }
  file.is_removed = false;
  if (tier >= tiers_.count()) {
    co_await mover_.make_on_base(run_.base.directory_of(step.entry));
    co_await run_.base.perform(step);
    file.on_base = file.was_opened = true;
    co_return {};
  }
  tiers_.put(step.entry, tier, 0);
  co_await change_locally(step);
  co_return {};
}

Task<> ViewModel::open(const JobCall& step) {
  FileState& file = run_.files[step.entry];
  if (!step.writes) {
    const bool is_cached = co_await prefetcher_.open(step.entry);
    if (!is_cached) co_await run_.base.perform(step);
    co_return {};
  }
  tiers_.drop(step.entry);
  ++file.changes;
  // Truncating a file that the run has not opened is making a new one.
  if (step.truncates && !file.was_opened) {
    co_await run_.base.reach(step.entry);
    co_await create(step);
  } else {
    file.was_opened = true;
    co_await run_.base.perform(step);
  }
  co_return {};
}

// A file that outgrows its tier has room made for it, or else moves down, in the end to the base.
Task<> ViewModel::grow(const JobCall& step) {
  FileState& file = run_.files[step.entry];
  const int64_t size = TierModel::footprint(step.size);
  const int64_t more = size - file.charged;
  uint8_t tier = file.tier;
  file.has_writer = true;
  file.has_been_read = false;
  if (more > tiers_.room_in(tier)) tiers_.evict(tier, schedule::room_wanted(more, tiers_.capacity(tier)));
  if (more > tiers_.room_in(tier)) {
    const uint8_t full = tier;
    // The mover decides at the call that does not fit, and knows only the size that this call would reach.
    const int64_t per_call = std::max<int64_t>(more / std::max(step.calls, 1U), 1);
    const int64_t fitting = std::max<int64_t>(tiers_.room_in(full), 0) / per_call * per_call;
    const int64_t reached = file.charged + fitting + per_call;
    tiers_.put(step.entry, full, file.charged + fitting / kBlock * kBlock);
    for (uint8_t lower = full + 1; lower < tiers_.count(); ++lower) tiers_.evict_clean(lower, size + 1);
    tier = tiers_.with_room(size, full + 1);
    if (tier == kNoTier && schedule::is_worth_spilling_for(reached, tiers_.capacity(full)) &&
        size <= tiers_.capacity(full)) {
      const bool has_room = co_await mover_.spill(full, size - file.charged);
      if (has_room) tier = full;
    }
  }
  if (tier != kNoTier) {
    tiers_.put(step.entry, tier, step.size);
    co_return {};
  }
  co_await mover_.flush_and_evict(step.entry);
  file.was_opened = true;
  run_.outcome.bytes_spilled += step.size;
  co_await run_.base.perform(step);
  co_return {};
}

Task<> ViewModel::change_locally(const JobCall& step) {
  FileState& file = run_.files[step.entry];
  if (step.kind == JobCall::write) co_await grow(step);
  if (!is_local(step.entry)) co_return {};
  run_.base.note(step);
  if (step.truncates) tiers_.put(step.entry, file.tier, 0);
  if (step.kind != JobCall::alter) file.has_writer = step.stays_open;
  if (file.is_removed && !file.has_writer) tiers_.drop(step.entry);
  mover_.note_change(step.entry);
  co_return {};
}

Task<> ViewModel::rename(const JobCall& step) {
  FileState& file = run_.files[step.entry];
  if (step.replaced != kNone) {
    FileState& former = run_.files[step.replaced];
    file.is_pre_existing |= former.is_pre_existing;
    former.on_base = false;  // the rename that publishes the new one removes it
    mover_.note_removal(step.replaced);
  }
  const bool was_unnamed = std::exchange(file.is_removed, false);
  if (file.on_base && step.kind == JobCall::rename) {
    co_await mover_.make_on_base(run_.workload.paths[step.path].directory);
    co_await run_.base.perform(step);
  }
  run_.base.note(step);
  if (was_unnamed && is_local(step.entry)) mover_.note_change(step.entry);
  mover_.note_rename(step.entry);
  if (is_local(step.entry) && run_.action_of(step.entry) == Action::direct) co_await mover_.flush_and_evict(step.entry);
  co_return {};
}

Task<> ViewModel::perform(const JobCall& step) {
  if (step.kind != JobCall::mark) co_await run_.clock.compute(work_for(step), 1);
  if (step.entry == kNone || step.kind == JobCall::mark) co_return {};
  FileState& file = run_.files[step.entry];
  const bool local = is_local(step.entry);
  switch (step.kind) {
    case JobCall::miss:
      co_await find(step.entry);
      break;
    case JobCall::look_up:
      if (file.on_base && file.tier == kNoTier) co_await run_.base.reach(step.entry);
      break;
    case JobCall::list:
      co_await list(step.entry);
      break;
    case JobCall::create:
    case JobCall::make_directory:
    case JobCall::make_link:
      co_await create(step);
      break;
    case JobCall::remove:
      co_await find(step.entry);
      mover_.note_removal(step.entry);
      break;
    case JobCall::rename:
    case JobCall::relabel:
      co_await rename(step);
      break;
    case JobCall::open:
      if (!local) co_await open(step);
      if (local && step.writes) co_await change_locally(step);
      break;
    case JobCall::read:
      file.has_been_read = true;
      prefetcher_.note_bytes_read(step.bytes);
      if (!local) co_await run_.base.perform(step);
      break;
    case JobCall::sync:
      if (!local) co_await run_.base.perform(step);
      break;
    default:
      if (!local) {
        tiers_.drop(step.entry);
        co_await run_.base.perform(step);
      } else if (step.kind != JobCall::alter || file.is_dirty) {
        co_await change_locally(step);
      } else {
        run_.clock.spawn(run_.base.perform(step));
      }
  }
  co_return {};
}

}  // namespace sea::simulator
