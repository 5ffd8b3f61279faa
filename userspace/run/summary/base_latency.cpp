#include "run/summary/base_latency.h"

#include <unistd.h>

#include <algorithm>

#include "table/areas.h"
#include "table/temporary_names.h"

namespace sea::run {

std::optional<Nanoseconds> time_round_trip(const std::string& directory) {
  // With the directory open, the way to it is not timed too.
  const Fd opened{sys::open(AT_FDCWD, directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)};
  struct stat status {};
  if (sys::stat(opened.get(), ".", status) != 0) return {};
  const Nanoseconds started = sys::now();
  const int error = sys::stat(opened.get(), view::temporary_name(started, getpid()).c_str(), status);
  return error == -ENOENT ? std::optional{sys::now() - started} : std::nullopt;
}

std::vector<std::string> slow_roots(const view::Table& table) {
  std::vector<std::string> paths;
  for (size_t index = 0; const view::Base& root : view::roots_of(table)) {
    if (index++ == table.settings().base_count && !paths.empty()) break;
    if (root.is_on_network) paths.emplace_back(table[root.path]);
  }
  return paths;
}

Task<> BaseLatency::watch(mover::Loop& loop, const view::Table& table) {
  constexpr Nanoseconds kLongestPause = 60 * kSecond;
  // Software may be found at any time.
  for (Nanoseconds pause = 100 * kMillisecond; slow_roots(table).empty(); pause = std::min(2 * pause, kLongestPause)) {
    if (!table.settings().seeks_software) co_return {};
    co_await loop.sleep(pause);
  }
  const std::string base = slow_roots(table)[0];
  // Twice at first, since the job's start may hold up any one request.
  for (Nanoseconds pause = 0;; pause = std::clamp(2 * pause, 10 * kSecond, kLongestPause)) {
    const long took = co_await loop.call("time a request", [&] { return time_round_trip(base).value_or(-1); });
    if (took > 0) samples_.push_back(took);
    co_await loop.sleep(pause);
  }
}

// Low, since a sample may have waited behind the mover's own work, which the job alone would not have had.
Nanoseconds BaseLatency::usual() const {
  std::vector<Nanoseconds> sorted = samples_;
  std::ranges::sort(sorted);
  return sorted.empty() ? 0 : sorted[(sorted.size() - 1) / 3];
}

}  // namespace sea::run
