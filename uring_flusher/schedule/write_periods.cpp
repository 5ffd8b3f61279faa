#include "uring_flusher/schedule/write_periods.h"

#include "uring_flusher/common/lookups.h"

namespace sea::mover {

WritePeriods::WritePeriods(view::Table& table, const std::vector<Handle<Local>>& files) {
  constexpr Nanoseconds kCoarsestTick = 10 * kMillisecond;
  std::vector<std::pair<Nanoseconds, Nanoseconds>> each;
  for (const Handle<Local> file : files) {
    const std::optional<Local> local = read_local(table, file);
    if (!local || local->kind != Kind::file) continue;
    struct stat status {};
    // Stores through a mapping leave the file's times alone.
    const bool is_known =
        !local->mapping.is_writable() &&
        sys::stat(AT_FDCWD, view::path_in_tier(table, file, local->tier, Kind::file).c_str(), status) == 0;
    const Nanoseconds quiet_for = is_known ? sys::file_time() - to_nanoseconds(status.st_ctim) - kCoarsestTick : 0;
    each.emplace_back(local->content.dirty_since(), std::max(local->touched_at, sys::now() - quiet_for));
  }
  std::ranges::sort(each);
  for (const auto& [start, end] : each) {
    if (periods_.empty() || start > periods_.back().second) periods_.emplace_back(start, end);
    periods_.back().second = std::max(periods_.back().second, end);
  }
}

Nanoseconds WritePeriods::end_after(Nanoseconds time) const {
  const auto later = std::upper_bound(periods_.begin(), periods_.end(), std::pair{time, kNever});
  return later == periods_.begin() ? time : std::max(time, std::prev(later)->second);
}

}  // namespace sea::mover
