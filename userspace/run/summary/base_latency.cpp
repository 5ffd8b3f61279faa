#include "run/summary/base_latency.h"

#include <unistd.h>

#include <algorithm>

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

Task<> BaseLatency::watch(mover::Loop& loop, std::string base) {
  constexpr Nanoseconds kLongestPause = 60 * kSecond;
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
