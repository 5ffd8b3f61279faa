#include "uring_flusher/prefetch/fetch_room.h"

#include "policies/schedule/space_limits.h"
#include "view/space.h"

namespace sea::mover {
namespace {

constexpr Nanoseconds kLongestPauseForRoom = kSecond;

}  // namespace

int64_t FetchRoom::capacity() const {
  int64_t capacity = 0;
  for (const int64_t budget : context_.table.header().budget) capacity += budget;
  return capacity;
}

int64_t FetchRoom::budget() const {
  return schedule::prefetch_budget(capacity(), context_.table.settings().prefetch_budget);
}

bool FetchRoom::fits(int64_t size) {
  const view::Table& table = context_.table;
  if (table.state().passes_through()) return false;
  const int64_t room = std::min(budget(), capacity() - schedule::room_for_copy(table.state().bytes_kept, capacity()));
  if (unused_bytes_ + size >= room && sys::now() > swept_at_ + kLongestPauseForRoom / 10) forget_used();
  return schedule::fits_prefetch_budget(size, unused_bytes_, room);
}

void FetchRoom::forget_used() {
  swept_at_ = sys::now();
  std::vector<Handle<Local>> gone;
  for (const auto& [serial, cached] : unused_) {
    const std::optional<Local> local = read_local(context_.table, cached.first);
    if (!local || local->source.is_used()) gone.push_back(cached.first);
  }
  for (const Handle<Local> cache_file : gone) forget_unused(cache_file);
}

Task<> FetchRoom::wait_for(int64_t size, FunctionRef<bool()> is_wanted) {
  // Fetches that have begun wait in a queue of their own, so that those which have not cannot hold them up.
  const KeyedSemaphore::Permit pass = co_await waiting_.enter(size > 0 ? 1 : 0);
  for (Backoff backoff{kMillisecond, kLongestPauseForRoom}; !fits(size) && is_wanted();) {
    // A fraction, so that the job never waits for a fetch much longer than the fetch waited for the job.
    co_await context_.loop.sleep(std::max(backoff.next_pause() / 4, kMillisecond));
  }
  co_return {};
}

std::optional<uint8_t> FetchRoom::choose_tier(int64_t size) {
  view::Table& table = context_.table;
  for (uint8_t tier = 0; tier < table.settings().tier_count; ++tier) {
    const int64_t room = view::room_in(table, tier);
    const int64_t needed = schedule::room_for_copy(size, table.state().used[tier] + room);
    if (room < needed) evictor_.evict_clean(tier, needed - room, Evictor::Kept::stay);
    if (room >= needed || view::room_in(table, tier) >= needed) return tier;
  }
  return {};
}

void FetchRoom::add_unused(Handle<Local> cache_file, int64_t size) {
  unused_.emplace(cache_file.serial, std::pair{cache_file, size});
  unused_bytes_ += size;
}

void FetchRoom::forget_unused(Handle<Local> cache_file) {
  if (const auto cached = unused_.extract(cache_file.serial)) unused_bytes_ -= cached.mapped().second;
}

bool FetchRoom::give_back(size_t tier, int64_t bytes) {
  std::vector<Handle<Local>> chosen;
  for (auto cached = unused_.rbegin(); cached != unused_.rend() && bytes > 0; ++cached) {
    const std::optional<Local> local = read_local(context_.table, cached->second.first);
    if (!local || local->tier != tier) continue;
    chosen.push_back(cached->second.first);
    bytes -= local->charged;
  }
  for (const Handle<Local> cached : chosen) forget_unused(cached);
  const std::vector<Handle<Local>> open = evictor_.evict(chosen);
  return open.size() < chosen.size();
}

}  // namespace sea::mover
