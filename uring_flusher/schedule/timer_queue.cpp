#include "uring_flusher/schedule/timer_queue.h"

#include <algorithm>

namespace sea::mover {
namespace {

constexpr size_t kLongestRun = 128;

}  // namespace

void TimerQueue::insert(Mark mark) {
  auto next = runs_.upper_bound(mark);
  if (next == runs_.begin()) {
    std::vector<Mark> earliest = empty() ? std::vector<Mark>{} : std::move(runs_.extract(next).mapped());
    next = std::next(runs_.emplace(mark, std::move(earliest)).first);
  }
  std::vector<Mark>& run = std::prev(next)->second;
  const auto place = std::ranges::lower_bound(run, mark);
  if (place != run.end() && *place == mark) return;
  if (run.size() < kLongestRun) {
    run.insert(place, mark);
  } else if (place == run.end()) {
    // Times mostly rise, so a full run is left full.
    runs_.emplace_hint(next, mark, std::vector(1, mark));
  } else {
    const auto middle = run.begin() + kLongestRun / 2;
    std::vector<Mark>& later = runs_.emplace_hint(next, *middle, std::vector(middle, run.end()))->second;
    run.erase(middle, run.end());
    std::vector<Mark>& half = mark < later.front() ? run : later;
    half.insert(std::ranges::lower_bound(half, mark), mark);
  }
}

void TimerQueue::erase(Mark mark) {
  const auto next = runs_.upper_bound(mark);
  if (next == runs_.begin()) return;
  std::vector<Mark>& run = std::prev(next)->second;
  const auto place = std::ranges::lower_bound(run, mark);
  if (place == run.end() || *place != mark) return;
  run.erase(place);
  if (run.empty()) {
    runs_.erase(std::prev(next));
  } else if (run.size() <= run.capacity() / 4) {
    run.shrink_to_fit();
  }
}

void TimerQueue::visit_while(FunctionRef<bool(Mark)> visit) const {
  for (const auto& [key, run] : runs_) {
    if (!std::ranges::all_of(run, visit)) return;
  }
}

}  // namespace sea::mover
