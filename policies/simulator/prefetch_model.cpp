#include "policies/simulator/prefetch_model.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "support/path.h"

namespace sea::simulator {

PrefetchModel::PrefetchModel(RunModel& run, TierModel& tiers)
    : run_{run},
      tiers_{tiers},
      budget_{schedule::prefetch_budget(std::reduce(run.settings.tiers.begin(), run.settings.tiers.end()),
                                        run.settings.prefetch_budget)},
      workers_{run.clock} {}

std::string_view PrefetchModel::name_of(uint32_t entry) const {
  return last_component(run_.workload.paths[run_.workload.entries[entry].first_path].text);
}

bool PrefetchModel::can_cache(uint32_t entry) const {
  const FileState& file = run_.files[entry];
  return file.on_base && !file.was_opened && !file.is_removed && file.changes == 0 && !run_.is_ending;
}

bool PrefetchModel::is_within_budget(int64_t size) const {
  return schedule::fits_prefetch_budget(size, tiers_.unused_bytes(), budget_);
}

Task<> PrefetchModel::list(uint32_t directory) {
  Nanoseconds& listed_until = run_.files[directory].listed_until;
  if (listed_until > 0) co_return {};
  co_await run_.base.admit(1);
  co_await run_.base.list(directory);
  listed_until = run_.clock.now() + kListingsTrustedFor;
  co_return {};
}

Task<> PrefetchModel::follow_rules() {
  const std::vector<uint32_t>& files = run_.plan.prefetched;
  for (size_t next = 0; next < files.size() && !run_.is_ending;) {
    Group listings{run_.clock};
    std::unordered_set<uint32_t> directories;
    size_t end = next;
    for (; end < files.size() && directories.size() < kFilesInFlight; ++end) {
      const uint32_t directory = run_.base.directory_of(files[end]);
      if (directories.insert(directory).second) listings.spawn(list(directory));
    }
    co_await listings.finished();
    for (; next < end; ++next) add(files[next], false);
  }
  co_return {};
}

void PrefetchModel::add(uint32_t entry, bool is_speculative) {
  queue_.push_back({entry, is_speculative});
  if (workers_.running() < kFilesInFlight) workers_.spawn(work());
}

Task<> PrefetchModel::work() {
  while (!queue_.empty()) {
    if (!is_within_budget(0)) {
      co_await tiers_.fewer_unused.wait();
      continue;
    }
    const FetchRequest request = queue_.front();
    queue_.pop_front();
    const auto ranges = run_.plan.ranges.find(run_.decision_of(request.entry).prefetch_rule);
    if (ranges != run_.plan.ranges.end()) {
      co_await read_ranges(request.entry, ranges->second);
      continue;
    }
    if (can_cache(request.entry) && !run_.files[request.entry].is_cache_file)
      co_await fetch(request.entry, request.is_speculative);
  }
  co_return {};
}

void PrefetchModel::end_filling(uint32_t entry) {
  run_.files[entry].is_filling = false;
  run_.files[entry].filled.wake_all(run_.clock);
}

bool PrefetchModel::place(uint32_t entry) {
  const int64_t size = run_.base.size_of(entry);
  for (uint8_t tier = 0; tier < tiers_.count() && can_cache(entry); ++tier) {
    const int64_t needed = schedule::room_wanted(TierModel::footprint(size), tiers_.capacity(tier));
    tiers_.evict_clean(tier, needed);
    if (tiers_.room_in(tier) < needed) continue;
    tiers_.put(entry, tier, size);
    tiers_.note_fetched(entry);
    run_.outcome.bytes_prefetched += size;
    run_.outcome.bytes_prefetched_in_vain += size;
    return true;
  }
  return false;
}

Task<> PrefetchModel::fetch(uint32_t entry, bool is_speculative) {
  FileState& file = run_.files[entry];
  const int64_t size = run_.base.size_of(entry);
  file.is_cache_file = file.is_filling = true;
  file.is_speculative = is_speculative;
  // A small file is opened and read in one operation, so its bytes are not charged again.
  const bool is_small = size <= schedule::kSmallFetch;
  co_await run_.base.admit(1, is_small ? size : 0);
  co_await run_.base.reach(entry);
  co_await run_.base.ask(requests::kOpen);
  if (is_small) co_await run_.base.read(entry, size, BaseModel::kReadAhead, 2, Capped::no);
  const bool is_affordable = size <= budget_ && (!is_speculative || size <= streams_.bytes_allowed());
  if (is_affordable && is_speculative) streams_.bytes_allowed() -= size;
  if (is_affordable && is_small) place(entry);
  if (is_affordable && !is_small) co_await transfer(entry);
  file.is_cache_file = file.is_cache_file && file.tier != kNoTier;
  end_filling(entry);
  co_return {};
}

Task<> PrefetchModel::read_ranges(uint32_t entry, const std::vector<RuleWord>& ranges) {
  const int64_t size = run_.base.size_of(entry);
  int64_t bytes = 0;
  for (size_t index = 0; index + 1 < ranges.size(); index += 2)
    bytes += std::min(int64_t{ranges[index + 1]} << 10, size) - std::min(int64_t{ranges[index]} << 10, size);
  co_await run_.base.admit(2);  // open and close
  co_await run_.base.reach(entry);
  co_await run_.base.ask(requests::kOpen);
  co_await run_.base.read_ranges(entry, bytes);
  run_.outcome.bytes_prefetched += bytes;
  run_.outcome.bytes_saved += size - bytes;
  co_return {};
}

Task<> PrefetchModel::transfer(uint32_t entry) {
  constexpr int64_t kFetchLanes = 8;
  FileState& file = run_.files[entry];
  const int64_t size = run_.base.size_of(entry);
  Semaphore& semaphore = size > schedule::kMediumFetch ? large_files_ : medium_files_;
  // The job does not wait for a file that is itself waiting.
  file.is_filling = false;
  co_await semaphore.acquire();
  if (!is_within_budget(size)) end_filling(entry);
  while (!is_within_budget(size) && can_cache(entry)) co_await tiers_.fewer_unused.wait();
  if (place(entry)) {
    file.is_filling = size <= schedule::kLargestAwaitedFetch;
    ++run_.transfers_in;
    co_await run_.base.read(entry, size, BaseModel::kLargestRequest, kFetchLanes, Capped::yes);
    co_await run_.base.admit(2);  // stat and close
    --run_.transfers_in;
  }
  semaphore.release(run_.clock);
  co_return {};
}

Task<> PrefetchModel::drop_later(uint32_t entry) {
  co_await run_.clock.sleep(kListingsTrustedFor);
  if (run_.files[entry].is_cache_file) tiers_.drop(entry);
  co_return {};
}

Task<bool> PrefetchModel::open(uint32_t entry) {
  FileState& file = run_.files[entry];
  // The job has no cap, so under one it reads the base and does not wait.
  co_await file.filled.wait(!file.is_filling || run_.base.limiter().has_caps());
  const bool is_cached = file.is_cache_file && !file.is_filling && file.tier != kNoTier;
  if (file.is_unused) {
    run_.outcome.bytes_prefetched_in_vain -= run_.base.size_of(entry);
    tiers_.note_used(entry);
    if (run_.action_of(entry) == Action::move) run_.clock.spawn(drop_later(entry));
  }
  const bool is_first = !std::exchange(file.was_opened, true) && run_.workload.entries[entry].existed;
  if (is_first && !is_cached) tiers_.fewer_unused.wake_all(run_.clock);
  const bool was_foreseen = run_.settings.rules_are_learned && run_.decision_of(entry).prefetch;
  if (is_first && run_.settings.guesses && !was_foreseen) note_read(entry, is_cached);
  co_return is_cached;
}

void PrefetchModel::note_read(uint32_t entry, bool was_fetched) {
  const uint32_t directory = run_.base.directory_of(entry);
  if (directory == kNone) return;
  const uint32_t above = run_.base.directory_of(directory);
  const Streams::Advice advice = streams_.note_read({directory, above, name_of(entry), was_fetched, true}, bytes_read_);
  if (advice.moved_on) run_.clock.spawn(start_next_directories(advice.stream));
  if (advice.start) run_.clock.spawn(start(advice.stream));
  spend();
}

std::vector<PrefetchModel::Name> PrefetchModel::names_in(uint32_t directory) const {
  std::vector<Name> names;
  if (run_.plan.contents[directory].size() > schedule::kLargeDirectory) return names;
  for (const uint32_t entry : run_.plan.contents[directory]) names.push_back({name_of(entry), entry});
  return names;
}

Task<> PrefetchModel::start(Streams::StreamPointer stream) {
  if (std::exchange(stream->started, true)) co_return {};
  co_await list(stream->directory);
  streams_.fill(stream, names_in(stream->directory), [&](const Name& each) {
    return run_.workload.entries[each.entry].type == Entry::file && run_.action_of(each.entry) != Action::direct;
  });
  spend();
  co_return {};
}

Task<> PrefetchModel::start_next_directories(Streams::StreamPointer stream) {
  const uint32_t above = run_.base.directory_of(stream->directory);
  co_await list(above);
  const auto is_directory = [&](const Name& each) {
    return run_.workload.entries[each.entry].type == Entry::directory;
  };
  for (const auto& next : streams_.next_directories(stream, name_of(stream->directory), names_in(above), is_directory))
    run_.clock.spawn(start(next));
  co_return {};
}

void PrefetchModel::spend() {
  streams_.spend([&](uint32_t entry) {
    const bool is_wanted = can_cache(entry) && !run_.files[entry].is_cache_file;
    if (is_wanted) add(entry, true);
    return is_wanted;
  });
}

}  // namespace sea::simulator
