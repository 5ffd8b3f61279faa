// The fetches that have yet to begin, by directory.
#pragma once

#include <deque>
#include <list>
#include <unordered_map>

#include "uring_flusher/common/context.h"

namespace sea::mover {

struct FetchRequest {
  using Cause = view::Source::Cause;
  Handle<Entry> entry;
  Cause cause;
  int64_t most_bytes = INT64_MAX;  // from the base; a larger file comes only from the node's cache
  int64_t* allowance = nullptr;    // the bytes that guesses may still take
  bool is_awaited = false;         // a call of the job's is waiting, so the fetch waits for nothing else
  bool is_remembered = false;      // a rule from the history asks for it
  size_t turn = 0;                 // among those
};

class FetchQueue {
 public:
  void add(uint32_t directory, const FetchRequest& request) {
    if (lines_.empty() || lines_.back().directory != directory) lines_.push_back({directory, {}});
    lines_.back().requests.push_back(request);
    ++size_;
  }

  [[nodiscard]] size_t size() const { return size_; }

  // The oldest request, with its directory. Some file systems look up the names of one directory in turn, so with
  // `spreads` it is the oldest of the least busy directory among the next few. end() must follow.
  std::pair<uint32_t, FetchRequest> take(bool spreads) {
    constexpr size_t kMostLooks = 32;
    const auto last =
        std::next(lines_.begin(), static_cast<ptrdiff_t>(spreads ? std::min(lines_.size(), kMostLooks) : 1));
    const auto line = std::ranges::min_element(lines_.begin(), last, {}, [&](const Line& each) {
      const auto found = under_way_.find(each.directory);
      return found != under_way_.end() ? found->second : 0;
    });
    const std::pair taken{line->directory, line->requests.front()};
    line->requests.pop_front();
    if (line->requests.empty()) lines_.erase(line);
    --size_;
    ++under_way_[taken.first];
    return taken;
  }

  // Takes out the requests of the history's rules, in order.
  std::vector<FetchRequest> take_remembered() {
    std::vector<FetchRequest> taken;
    for (Line& line : lines_) {
      std::ranges::copy_if(line.requests, std::back_inserter(taken), &FetchRequest::is_remembered);
      size_ -= std::erase_if(line.requests, [](const FetchRequest& each) { return each.is_remembered; });
    }
    lines_.remove_if([](const Line& line) { return line.requests.empty(); });
    return taken;
  }

  void end(uint32_t directory) {
    if (--under_way_[directory] == 0) under_way_.erase(directory);
  }

 private:
  struct Line {
    uint32_t directory;
    std::deque<FetchRequest> requests;
  };

  std::list<Line> lines_;
  std::unordered_map<uint32_t, size_t> under_way_;
  size_t size_ = 0;
};

}  // namespace sea::mover
