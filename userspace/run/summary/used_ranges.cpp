#include "run/summary/used_ranges.h"

#include <unistd.h>

#include <thread>

#include "support/fd.h"
#include "support/sys.h"
#include "uring_flusher/io/page_cache.h"

namespace sea::run {
namespace {

constexpr size_t kMostMeasured = 64;
constexpr uint32_t kBridgedKibibytes = 128;

}  // namespace

std::vector<uint32_t> cached_ranges(const std::string& path) {
  constexpr off_t kLargestMeasured = off_t{16} << 30;
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  struct stat status {};
  if (!file || sys::fstat(file.get(), status) != 0) return {};
  const std::vector<bool> pages = mover::cached_pages(file.get(), 0, std::min(status.st_size, kLargestMeasured));
  const auto page = static_cast<size_t>(getpagesize());
  std::vector<uint32_t> ranges;
  if (std::find(pages.begin(), pages.end(), false) == pages.end()) return ranges;
  for (size_t index = 0; index < pages.size(); ++index) {
    if (!pages[index]) continue;
    const auto start = static_cast<uint32_t>(index * page >> 10);
    if (ranges.empty() || ranges.back() + kBridgedKibibytes <= start) ranges.insert(ranges.end(), 2, start);
    ranges.back() = static_cast<uint32_t>((index + 1) * page >> 10);
  }
  return ranges;
}

mover::Startup with_used_ranges(mover::Startup startup) {
  std::vector<std::jthread> threads;
  for (mover::StartupStep& step : startup) {
    if (std::exchange(step.is_paged_in, false) && threads.size() < kMostMeasured)
      threads.emplace_back([&step] { step.ranges = cached_ranges(step.path); });
  }
  threads.clear();
  return startup;
}

}  // namespace sea::run
