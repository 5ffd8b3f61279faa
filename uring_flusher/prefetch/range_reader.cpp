#include "uring_flusher/prefetch/range_reader.h"

#include <memory>

namespace sea::mover {
namespace {

constexpr size_t kFilesWarmedAtOnce = 8;
constexpr size_t kReadsInAFile = 4;
constexpr off_t kLargestRead = 1 << 20;

}  // namespace

Task<RangeSource> RangeSource::open(Context& context, Handle<Entry> entry) {
  const std::string path = path_of(context.table, entry);
  RangeSource source;
  co_await context.loop.call("fetch", [&] {
    source.file = Fd{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    struct stat status {};
    if (!source.file || sys::fstat(source.file.get(), status) != 0 || !S_ISREG(status.st_mode)) return 0;
    source.size = status.st_size;
    sys::fcntl(source.file.get(), F_SETFL, 0);
    return posix_fadvise(source.file.get(), 0, 0, POSIX_FADV_RANDOM);
  });
  co_return source;
}

void RangeReader::add(Handle<Entry> entry, std::span<const RuleWord> ranges, int64_t budget) {
  budget_ = budget;
  queue_.emplace_back(entry, ranges);
  if (workers_ == kFilesWarmedAtOnce) return;
  ++workers_;
  context_.loop.spawn(work());
}

bool RangeReader::is_too_far_ahead() {
  view::Table& table = context_.table;
  std::erase_if(unopened_, [&](const auto& each) {
    return table.read([&] { return !table.alive(each.first) || table[each.first.ref].use.is_opened(); });
  });
  int64_t bytes = 0;
  for (const auto& each : unopened_) bytes += each.second;
  constexpr size_t kMostFilesAhead = 1024;
  return bytes > budget_ || unopened_.size() > kMostFilesAhead;
}

Task<> RangeReader::work() {
  while (!queue_.empty() && context_.table.state().phase == view::Phase::caching) {
    for (Backoff backoff{kMillisecond, kSecond};
         is_too_far_ahead() && context_.table.state().phase == view::Phase::caching;)
      co_await context_.loop.sleep(backoff.next_pause());
    if (queue_.empty()) break;
    const std::pair<Handle<Entry>, std::span<const RuleWord>> request = queue_.front();
    queue_.pop_front();
    co_await read_ranges(request.first, request.second);
  }
  --workers_;
  co_return {};
}

Task<> RangeReader::read_ranges(Handle<Entry> entry, std::span<const RuleWord> ranges) {
  view::Table& table = context_.table;
  RangeSource source = co_await RangeSource::open(context_, entry);
  Fd& file = source.file;
  std::vector<Piece> pieces;
  int64_t bytes = 0;
  for (size_t index = 0; index + 1 < ranges.size(); index += 2) {
    const off_t end = std::min(off_t{ranges[index + 1]} << 10, source.size);
    for (off_t offset = off_t{ranges[index]} << 10; offset < end && bytes <= budget_; offset += kLargestRead) {
      pieces.push_back({offset, static_cast<uint32_t>(std::min(kLargestRead, end - offset))});
      bytes += pieces.back().size;
    }
  }
  unopened_.emplace_back(entry, bytes);
  view::Savings& savings = table.header().report.savings;
  auto read_at = [&](size_t index) -> Task<> {
    if (table.state().phase != view::Phase::caching || !is_still_base_file(table, entry)) co_return {};
    const auto buffer = std::make_unique_for_overwrite<char[]>(pieces[index].size);
    const long got =
        co_await context_.loop.read(file.get(), buffer.get(), pieces[index].size, pieces[index].offset, false);
    savings.bytes_warmed += std::max(got, 0L);
    co_return {};
  };
  co_await in_parallel(pieces.size(), kReadsInAFile, read_at);
  savings.files_warmed += bytes > 0 ? 1 : 0;
  savings.bytes_by_ranges += bytes > 0 ? source.size - bytes : 0;
  if (file) co_await context_.loop.close(file.release());
  co_return {};
}

}  // namespace sea::mover
