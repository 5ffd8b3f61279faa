#include "history/used_ranges.h"

#include <sys/mman.h>

#include <thread>

#include "support/fd.h"
#include "support/sys.h"

namespace sea::history {
namespace {

constexpr size_t kMostMeasured = 64;
constexpr uint32_t kBridgedKibibytes = 128;

std::vector<unsigned char> cached_pages(const std::string& path, size_t page) {
  constexpr off_t kLargestMeasured = off_t{16} << 30;
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  struct stat status {};
  if (!file || sys::fstat(file.get(), status) != 0 || status.st_size > kLargestMeasured) return {};
  void* start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) return {};
  std::vector<unsigned char> pages((status.st_size + page - 1) / page);
  if (mincore(start, status.st_size, pages.data()) != 0) pages.clear();
  munmap(start, status.st_size);
  return pages;
}

// Empty if that is all of it, which is also what Linux answers for a file that this user may not write.
std::vector<uint32_t> cached_ranges(const std::string& path) {
  const auto page = static_cast<size_t>(getpagesize());
  const std::vector<unsigned char> pages = cached_pages(path, page);
  const auto is_cached = [](unsigned char state) { return (state & 1) != 0; };
  std::vector<uint32_t> ranges;
  if (std::ranges::all_of(pages, is_cached)) return ranges;
  for (size_t index = 0; index < pages.size(); ++index) {
    if (!is_cached(pages[index])) continue;
    const auto start = static_cast<uint32_t>(index * page >> 10);
    if (ranges.empty() || ranges.back() + kBridgedKibibytes <= start) ranges.insert(ranges.end(), 2, start);
    ranges.back() = static_cast<uint32_t>((index + 1) * page >> 10);
  }
  return ranges;
}

}  // namespace

mover::Startup with_used_ranges(mover::Startup startup) {
  std::vector<std::jthread> threads;
  for (mover::StartupStep& step : startup) {
    if (std::exchange(step.is_paged_in, false) && threads.size() < kMostMeasured)
      threads.emplace_back([&step] { step.ranges = cached_ranges(step.path); });
  }
  threads.clear();
  return startup;
}

}  // namespace sea::history
