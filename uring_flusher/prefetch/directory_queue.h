// Work that has yet to begin, by directory.
//
// Some file systems look up the names of one directory in turn. Taking the work in its plain order would then leave
// most of the requests that are under way waiting for one another.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <unordered_map>

#include "uring_flusher/io/concurrency.h"

namespace sea::mover {

template <class Item>
class DirectoryQueue {
 public:
  void add(uint32_t directory, const Item& item) {
    std::deque<Numbered>& line = lines_[directory].waiting;
    if (line.empty()) heads_.emplace(added_, directory);
    line.emplace_back(added_++, item);
    ++size_;
  }

  [[nodiscard]] size_t size() const { return size_; }

  // The oldest item, with its directory. With `spreads` it is the oldest of the least busy directory among the next
  // few. end() must follow.
  std::pair<uint32_t, Item> take(bool spreads) {
    constexpr size_t kMostLooks = 32;
    const auto last =
        std::next(heads_.begin(), static_cast<ptrdiff_t>(spreads ? std::min(heads_.size(), kMostLooks) : 1));
    const auto head = std::ranges::min_element(heads_.begin(), last, {},
                                               [&](const auto& each) { return lines_[each.second].under_way; });
    const uint32_t directory = heads_.extract(head).mapped();
    Line& line = lines_[directory];
    const Item item = line.waiting.front().second;
    line.waiting.pop_front();
    if (!line.waiting.empty()) heads_.emplace(line.waiting.front().first, directory);
    --size_;
    ++line.under_way;
    return {directory, item};
  }

  void end(uint32_t directory) {
    Line& line = lines_[directory];
    if (--line.under_way == 0 && line.waiting.empty()) lines_.erase(directory);
  }

  // Takes out the items for which `is_wanted` holds, in order.
  template <class Predicate>
  std::vector<Item> take_all(Predicate is_wanted) {
    std::vector<std::pair<uint32_t, Item>> all;
    while (size_ > 0) end(all.emplace_back(take(false)).first);
    std::vector<Item> taken;
    for (const auto& [directory, item] : all)
      std::invoke(is_wanted, item) ? taken.push_back(item) : add(directory, item);
    return taken;
  }

 private:
  using Numbered = std::pair<uint64_t, Item>;
  struct Line {
    std::deque<Numbered> waiting;
    size_t under_way = 0;
  };

  std::unordered_map<uint32_t, Line> lines_;
  std::map<uint64_t, uint32_t> heads_;  // the directories, by the number of the oldest item in each
  uint64_t added_ = 0;
  size_t size_ = 0;
};

// Awaits work(item) for all that is queued, at most `width` at a time and spread over the directories.
template <class Item, class Work>
Task<> across_directories(DirectoryQueue<Item>& queue, size_t width, Work& work) {
  auto do_next = [&](size_t) -> Task<> {
    const std::pair<uint32_t, Item> next = queue.take(true);
    Task<> task = work(next.second);
    co_await task;
    queue.end(next.first);
    co_return {};
  };
  co_await in_parallel(queue.size(), width, do_next);
  co_return {};
}

}  // namespace sea::mover
