#include "policies/learner/ranges.h"

#include <algorithm>

namespace sea::learner {
namespace {

constexpr uint64_t kPageSize = 4096;
constexpr size_t kMostLearnedRanges = 32;

// In order and apart.
std::vector<Range> in_pages(const std::vector<Range>& ranges) {
  std::vector<Range> pages;
  for (const Range& range : ranges) {
    const Range rounded{
        range.start / kPageSize * kPageSize,
        (std::min(range.end, policy::kFurthestRange - kPageSize) + kPageSize - 1) / kPageSize * kPageSize};
    if (!pages.empty() && rounded.start <= pages.back().end)
      pages.back().end = rounded.end;
    else if (rounded.start < rounded.end)
      pages.push_back(rounded);
  }
  return pages;
}

void close_smallest_gaps(std::vector<Range>& ranges) {
  if (ranges.size() <= kMostLearnedRanges) return;
  std::vector<uint64_t> gaps;
  for (size_t index = 1; index < ranges.size(); ++index) gaps.push_back(ranges[index].start - ranges[index - 1].end);
  std::ranges::sort(gaps, std::greater{});
  std::vector<Range> joined;
  for (const Range& range : ranges) {
    if (!joined.empty() && range.start - joined.back().end <= gaps[kMostLearnedRanges - 1])
      joined.back().end = range.end;
    else
      joined.push_back(range);
  }
  ranges = std::move(joined);
}

std::string offset_text(uint64_t bytes) {
  return bytes == 0               ? "0"
         : bytes % (1 << 20) == 0 ? std::to_string(bytes >> 20) + "M"
                                  : std::to_string(bytes >> 10) + "K";
}

}  // namespace

std::vector<Range> common_ranges(std::span<const Name* const> files) {
  std::map<uint64_t, int64_t> edges;
  for (const Name* file : files) {
    for (const Range& range : in_pages(file->ranges)) ++edges[range.start], --edges[range.end];
  }
  std::vector<Range> common;
  int64_t readers = 0;
  uint64_t previous = 0;
  double useful = 0;
  for (const auto& [offset, change] : edges) {
    if (2 * readers > static_cast<int64_t>(files.size())) {
      common.push_back({previous, offset});
      useful += static_cast<double>(readers) * static_cast<double>(offset - previous);
    }
    readers += change;
    previous = offset;
  }
  common = in_pages(common);
  close_smallest_gaps(common);
  double fetched = 0;
  for (const Range& range : common)
    fetched += static_cast<double>(range.end - range.start) * static_cast<double>(files.size());
  return fetched <= 2 * useful ? common : std::vector<Range>{};
}

std::string ranges_text(const std::vector<Range>& ranges) {
  constexpr size_t kOnALine = 5;
  std::string text;
  for (size_t index = 0; index < ranges.size(); ++index) {
    text += index == 0 ? "[" : index % kOnALine == 0 ? ",\n          " : ", ";
    text += '"' + offset_text(ranges[index].start) + '-' + offset_text(ranges[index].end) + '"';
  }
  return text + ']';
}

}  // namespace sea::learner
