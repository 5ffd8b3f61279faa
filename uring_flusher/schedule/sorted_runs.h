// An ordered set in short sorted arrays. Each dirty file is in three, and a node for it would be larger than its data.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

namespace sea::mover {

// Elements are told apart and ordered by their key(). Adding or erasing one may move the others.
template <class Element>
class SortedRuns {
 public:
  using Key = decltype(std::declval<Element>().key());

  // Gives the element with this one's key, which is this one unless there was such an element already.
  Element& insert(const Element& element) {
    const Key key = element.key();
    auto next = runs_.upper_bound(key);
    if (next == runs_.begin()) {
      Run earliest = empty() ? Run{} : std::move(runs_.extract(next).mapped());
      next = std::next(runs_.emplace(key, std::move(earliest)).first);
    }
    Run& run = std::prev(next)->second;
    const auto place = place_in(run, key);
    if (place != run.end() && place->key() == key) return *place;
    if (run.size() < kLongestRun) return *run.insert(place, element);
    // Keys mostly rise, so a full run is left full.
    if (place == run.end()) return runs_.emplace_hint(next, key, Run(1, element))->second.front();
    const auto middle = run.begin() + kLongestRun / 2;
    Run& later = runs_.emplace_hint(next, middle->key(), Run(middle, run.end()))->second;
    run.erase(middle, run.end());
    Run& half = key < later.front().key() ? run : later;
    return *half.insert(place_in(half, key), element);
  }

  // Null if there is none.
  Element* find(const Key& key) {
    const auto next = runs_.upper_bound(key);
    if (next == runs_.begin()) return nullptr;
    Run& run = std::prev(next)->second;
    const auto place = place_in(run, key);
    return place != run.end() && place->key() == key ? &*place : nullptr;
  }

  void erase(const Key& key) {
    const auto next = runs_.upper_bound(key);
    if (next == runs_.begin()) return;
    Run& run = std::prev(next)->second;
    const auto place = place_in(run, key);
    if (place == run.end() || place->key() != key) return;
    run.erase(place);
    if (run.empty()) {
      runs_.erase(std::prev(next));
    } else if (run.size() <= run.capacity() / 4) {
      run.shrink_to_fit();
    }
  }

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] const Element& first() const { return runs_.begin()->second.front(); }

  // Both go in order. `visit` must not add or erase anything.
  template <class Visit>
  void visit_while(const Visit& visit) const {
    for (const auto& [key, run] : runs_) {
      if (!std::ranges::all_of(run, visit)) return;
    }
  }
  template <class Visit>
  void for_each(const Visit& visit) {
    for (auto& [key, run] : runs_) std::ranges::for_each(run, visit);
  }

 private:
  using Run = std::vector<Element>;
  static constexpr size_t kLongestRun = 128;

  static auto place_in(Run& run, const Key& key) { return std::ranges::lower_bound(run, key, {}, &Element::key); }

  // None is empty. Each holds the keys that are at least its own and less than the next one's.
  std::map<Key, Run> runs_;
};

}  // namespace sea::mover
