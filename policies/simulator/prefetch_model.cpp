#include "policies/simulator/prefetch_model.h"

#include <algorithm>
#include <unordered_set>

#include "support/path.h"

namespace sea::simulator {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr int64_t kSmall = 256 << 10;
constexpr int64_t kMedium = 4 * kMebibyte;
constexpr uint32_t kMediumAtOnce = 16;
constexpr int64_t kLargestAwaited = 64 * kMebibyte;
constexpr int64_t kFetchLanes = 8;

constexpr int64_t kFirstFiles = 24;
constexpr int64_t kFirstBytes = 8 * kMebibyte;
constexpr int64_t kMostFiles = 256;
constexpr int64_t kMostBytes = 512 * kMebibyte;
constexpr int64_t kBytesPerOpen = 128 << 10;
constexpr uint32_t kOpensToBegin = 2;
constexpr size_t kMostSeries = 32;
constexpr size_t kLargestDirectory = 50'000;
constexpr size_t kDirectoriesBeside = 3;

// A number is no suffix.
std::string_view suffix_in(std::string_view name) {
  const std::string_view suffix = name.substr(std::min(name.rfind('.'), name.size()));
  return suffix.find_first_not_of(".0123456789") == std::string_view::npos ? "" : suffix;
}

}  // namespace

PrefetchModel::PrefetchModel(RunModel& run, TierModel& tiers)
    : run_{run},
      tiers_{tiers},
      workers_{run.clock},
      medium_files_{kMediumAtOnce},
      file_allowance_{kFirstFiles},
      byte_allowance_{kFirstBytes} {
  for (const int64_t tier : run.settings.tiers) budget_ += tier / 2;
  if (run.settings.prefetch_budget > 0) budget_ = std::min(run.settings.prefetch_budget, budget_ / 2 * 3);
}

std::string_view PrefetchModel::name_of(uint32_t entry) const {
  return last_component(run_.workload.paths[run_.workload.entries[entry].first_path].text);
}

bool PrefetchModel::can_copy(uint32_t entry) const {
  const FileState& file = run_.files[entry];
  return file.on_base && !file.was_opened && !file.is_removed && file.changes == 0 && !run_.is_ending;
}

bool PrefetchModel::is_within_budget(int64_t size) const {
  return tiers_.unused_bytes() == 0 || tiers_.unused_bytes() + size < budget_;
}

Task<> PrefetchModel::list(uint32_t directory) {
  Nanoseconds& listed_until = run_.files[directory].listed_until;
  if (listed_until > 0) co_return {};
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

void PrefetchModel::add(uint32_t entry, bool is_guess) {
  queue_.emplace_back(entry, is_guess);
  if (workers_.running() < kFilesInFlight) workers_.spawn(work());
}

Task<> PrefetchModel::work() {
  while (!queue_.empty()) {
    if (!is_within_budget(0)) {
      co_await tiers_.fewer_unused.wait();
      continue;
    }
    const std::pair<uint32_t, bool> wish = queue_.front();
    queue_.pop_front();
    const auto ranges = run_.plan.ranges.find(run_.decision_of(wish.first).prefetch_rule);
    if (ranges != run_.plan.ranges.end()) {
      co_await warm(wish.first, ranges->second);
      continue;
    }
    if (can_copy(wish.first) && !run_.files[wish.first].is_copy) co_await fetch(wish.first, wish.second);
  }
  co_return {};
}

void PrefetchModel::end_arrival(uint32_t entry) {
  run_.files[entry].is_arriving = false;
  run_.files[entry].arrival.wake_all(run_.clock);
}

// A quarter of each tier stays free for the job.
bool PrefetchModel::place(uint32_t entry) {
  const int64_t size = run_.base.size_of(entry);
  for (uint8_t tier = 0; tier < tiers_.count() && can_copy(entry); ++tier) {
    const int64_t needed = TierModel::footprint(size) + tiers_.capacity(tier) / 4;
    tiers_.evict_saved(tier, needed);
    if (tiers_.room_in(tier) < needed) continue;
    tiers_.put(entry, tier, size);
    tiers_.note_fetched(entry);
    run_.outcome.bytes_prefetched += size;
    run_.outcome.bytes_prefetched_in_vain += size;
    return true;
  }
  return false;
}

Task<> PrefetchModel::fetch(uint32_t entry, bool is_guess) {
  FileState& file = run_.files[entry];
  const int64_t size = run_.base.size_of(entry);
  file.is_copy = file.is_arriving = true;
  file.is_guess = is_guess;
  co_await run_.base.reach(entry);
  co_await run_.base.ask(requests::kOpen);
  if (size <= kSmall) co_await run_.base.read(entry, size, BaseModel::kReadAhead, 2);
  const bool is_affordable = size <= budget_ && (!is_guess || size <= std::min(byte_allowance_, kLargestAwaited));
  if (is_affordable && is_guess) byte_allowance_ -= size;
  if (is_affordable && size <= kSmall) place(entry);
  if (is_affordable && size > kSmall) co_await transfer(entry);
  file.is_copy = file.is_copy && file.tier != kNoTier;
  end_arrival(entry);
  co_return {};
}

Task<> PrefetchModel::warm(uint32_t entry, const std::vector<RuleWord>& ranges) {
  const int64_t size = run_.base.size_of(entry);
  int64_t bytes = 0;
  for (size_t index = 0; index + 1 < ranges.size(); index += 2)
    bytes += std::min(int64_t{ranges[index + 1]} << 10, size) - std::min(int64_t{ranges[index]} << 10, size);
  co_await run_.base.reach(entry);
  co_await run_.base.ask(requests::kOpen);
  co_await run_.base.warm(entry, bytes);
  run_.outcome.bytes_prefetched += bytes;
  run_.outcome.bytes_saved += size - bytes;
  co_return {};
}

Task<> PrefetchModel::transfer(uint32_t entry) {
  FileState& file = run_.files[entry];
  const int64_t size = run_.base.size_of(entry);
  Gate& gate = size > kMedium ? large_files_ : medium_files_;
  // The job does not wait for a file that is itself waiting.
  file.is_arriving = false;
  co_await gate.enter();
  if (!is_within_budget(size)) end_arrival(entry);
  while (!is_within_budget(size) && can_copy(entry)) co_await tiers_.fewer_unused.wait();
  if (place(entry)) {
    file.is_arriving = size <= kLargestAwaited;
    co_await run_.base.read(entry, size, BaseModel::kLargestRequest, kFetchLanes);
  }
  gate.leave(run_.clock);
  co_return {};
}

Task<> PrefetchModel::drop_later(uint32_t entry) {
  co_await run_.clock.sleep(kListingsTrustedFor);
  if (run_.files[entry].is_copy) tiers_.drop(entry);
  co_return {};
}

Task<bool> PrefetchModel::open(uint32_t entry) {
  FileState& file = run_.files[entry];
  co_await file.arrival.wait(!file.is_arriving);
  const bool has_copy = file.is_copy && file.tier != kNoTier;
  if (file.is_unused) {
    run_.outcome.bytes_prefetched_in_vain -= run_.base.size_of(entry);
    tiers_.note_used(entry);
    if (file.is_guess || run_.action_of(entry) == Action::move) run_.clock.spawn(drop_later(entry));
  }
  const bool is_first = !std::exchange(file.was_opened, true) && run_.workload.entries[entry].existed;
  if (is_first && !has_copy) tiers_.fewer_unused.wake_all(run_.clock);
  if (is_first && run_.settings.guesses) learn_from(entry, has_copy);
  co_return has_copy;
}

PrefetchModel::Series& PrefetchModel::bring_forward(uint32_t directory, std::string_view suffix) {
  const auto found = std::ranges::find_if(
      series_, [&](const Series& each) { return each.directory == directory && each.suffix == suffix; });
  if (found != series_.end()) {
    series_.splice(series_.begin(), series_, found);
  } else {
    series_.push_front({directory, suffix});
    if (series_.size() > kMostSeries) series_.pop_back();
  }
  return series_.front();
}

void PrefetchModel::learn_from(uint32_t entry, bool was_fetched) {
  const int64_t earned = 2 * std::min(std::exchange(read_since_open_, 0), kLargestAwaited) + kBytesPerOpen;
  byte_allowance_ = std::min(byte_allowance_ + earned, kMostBytes);
  file_allowance_ = std::min(file_allowance_ + (was_fetched ? 3 : 1), kMostFiles);
  const uint32_t directory = run_.base.directory_of(entry);
  if (directory == kNone) return;
  Series& series = bring_forward(directory, suffix_in(name_of(entry)));
  series.latest = name_of(entry);
  const uint32_t above = run_.base.directory_of(directory);
  const bool has_moved_on =
      ++series.opened == 1 && above != kNone && std::ranges::any_of(series_, [&](const Series& each) {
        return each.opened > kOpensToBegin && each.suffix == series.suffix &&
               run_.base.directory_of(each.directory) == above;
      });
  if (has_moved_on) run_.clock.spawn(begin_beside(directory, series.suffix));
  if (has_moved_on || series.opened == kOpensToBegin) run_.clock.spawn(begin(directory, series.suffix));
  guess();
}

Task<> PrefetchModel::begin(uint32_t directory, std::string_view suffix) {
  co_await list(directory);
  const auto series = std::ranges::find_if(
      series_, [&](const Series& each) { return each.directory == directory && each.suffix == suffix; });
  const std::vector<uint32_t>& contents = run_.plan.contents[directory];
  if (series == series_.end() || std::exchange(series->has_begun, true) || contents.size() > kLargestDirectory)
    co_return {};
  for (const bool is_ahead : {true, false}) {
    for (const uint32_t entry : contents) {
      if (run_.workload.entries[entry].type == Entry::file && (name_of(entry) > series->latest) == is_ahead &&
          suffix_in(name_of(entry)) == suffix && run_.action_of(entry) != Action::direct)
        series->untried.push_back(entry);
    }
  }
  guess();
  co_return {};
}

Task<> PrefetchModel::begin_beside(uint32_t directory, std::string_view suffix) {
  const uint32_t above = run_.base.directory_of(directory);
  co_await list(above);
  const std::vector<uint32_t>& contents = run_.plan.contents[above];
  std::vector<uint32_t> next;
  auto at = std::ranges::upper_bound(contents, name_of(directory), {}, [&](uint32_t each) { return name_of(each); });
  for (; at != contents.end() && next.size() < kDirectoriesBeside && contents.size() <= kLargestDirectory; ++at) {
    if (run_.workload.entries[*at].type == Entry::directory) next.push_back(*at);
  }
  for (size_t index = next.size(); index-- > 0;) bring_forward(next[index], suffix);
  bring_forward(directory, suffix);
  for (const uint32_t each : next) run_.clock.spawn(begin(each, suffix));
  co_return {};
}

void PrefetchModel::guess() {
  for (Series& series : series_) {
    while (file_allowance_ > 0 && !series.untried.empty()) {
      const uint32_t entry = series.untried.front();
      series.untried.pop_front();
      if (!can_copy(entry) || run_.files[entry].is_copy) continue;
      --file_allowance_;
      add(entry, true);
    }
  }
}

}  // namespace sea::simulator
