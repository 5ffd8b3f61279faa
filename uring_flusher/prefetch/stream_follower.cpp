#include "uring_flusher/prefetch/stream_follower.h"

#include <unistd.h>

#include "policies/schedule/read_window.h"
#include "policies/schedule/space_limits.h"
#include "support/fd.h"
#include "uring_flusher/io/page_cache.h"
#include "view/read_cache.h"

namespace sea::mover {
namespace {

// A job that has opened another large file by then is skimming, or has a fast link.
constexpr Nanoseconds kTimeOnOneFile = 100 * kMillisecond;
// Each look costs a request, so the pauses grow quickly while the job stands still.
constexpr Nanoseconds kShortestStreamPause = 50 * kMillisecond;
constexpr Nanoseconds kLongestStreamPause = kSecond / 2;
constexpr Nanoseconds kStandstill = kSecond;
constexpr Nanoseconds kTimeForAWindow = 10 * kSecond;  // a job that takes longer is not waiting for the link
constexpr size_t kMostStreams = 4;

// Blocks. Where the cached pages that follow `start` end.
off_t end_of_cached(int fd, off_t start, off_t size) {
  constexpr off_t kLongestLook = 256 << 20;
  const std::vector<bool> pages = cached_pages(fd, start, std::min(size, start + kLongestLook));
  const off_t count = std::find(pages.begin(), pages.end(), false) - pages.begin();
  // Also what Linux says when it will not tell.
  return count == static_cast<off_t>(pages.size()) ? size : start + count * getpagesize();
}

// Blocks. Reads the next window if the job has come to it. False if there will be none.
// The file is not kept open in between, since NFS could then not remove it or its directory.
bool keep_ahead(const std::string& path, schedule::ReadWindow& window) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  struct stat status {};
  if (!file || sys::fstat(file.get(), status) != 0 || !S_ISREG(status.st_mode)) return false;
  const off_t start = end_of_cached(file.get(), window.frontier(), status.st_size);
  const Nanoseconds now = sys::now();
  const off_t end = std::min(start + window.advance(start, now) / getpagesize() * getpagesize(), status.st_size);
  if (end > start) {
    posix_fadvise(file.get(), 0, 0, POSIX_FADV_RANDOM);  // or the kernel would read on past the window
    request_pages(file.get(), start, end);
    char last = 0;
    if (sys::call(SYS_pread64, file.get(), &last, 1, end - 1) != 1) return false;
    window.note_window(end - start, sys::now() - now);
  }
  return window.frontier() < status.st_size && !window.is_useless();
}

}  // namespace

bool StreamFollower::is_stopped() const {
  return context_.table.state().phase != view::Phase::caching || context_.table.state().passes_through() ||
         context_.loop.limiter().has_caps();
}

void StreamFollower::note_opened(Handle<Entry> entry, int64_t size) {
  if (size <= schedule::kMediumFetch) return;
  latest_ = entry;
  if (!std::exchange(is_starting_, true)) context_.loop.spawn(start());
}

Task<> StreamFollower::start() {
  for (Handle<Entry> entry; entry != latest_;) {
    entry = latest_;
    co_await context_.loop.sleep(kTimeOnOneFile);
  }
  is_starting_ = false;
  if (followed_.size() < kMostStreams && followed_.insert(latest_.serial).second) co_await follow(latest_);
  co_return {};
}

Task<> StreamFollower::follow(Handle<Entry> entry) {
  view::Table& table = context_.table;
  schedule::ReadWindow window;
  Nanoseconds moved_at = sys::now();
  while (!is_stopped()) {
    if (!table.read([&] { return table.alive(entry) && view::may_be_cached(table, table[entry.ref]); })) break;
    const std::string path = path_of(table, entry);
    const off_t before = window.frontier();
    const long goes_on = co_await context_.loop.call("fetch", [&] { return keep_ahead(path, window) ? 1 : 0; });
    if (goes_on != 1) break;
    if (window.frontier() > before) moved_at = sys::now();
    const Nanoseconds still_for = sys::now() - moved_at;
    if (still_for > (window.has_helped() ? kTimeForAWindow : kStandstill)) break;
    co_await context_.loop.sleep(std::clamp(2 * still_for, kShortestStreamPause, kLongestStreamPause));
  }
  followed_.erase(entry.serial);
  co_return {};
}

}  // namespace sea::mover
