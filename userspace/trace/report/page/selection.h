// Chooses what the page shows of a job that is too large to show whole.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "trace/analysis/analysis.h"

namespace sea::trace {

// The indices of at most `limit` items, heaviest first. Of equal ones the earlier wins.
template <class Items, class Weigh>
std::vector<uint32_t> heaviest(const Items& items, size_t limit, const Weigh& weigh) {
  std::vector<double> weights(items.size());
  std::transform(items.begin(), items.end(), weights.begin(), weigh);
  std::vector<uint32_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  const auto end = order.begin() + static_cast<ptrdiff_t>(std::min(limit, order.size()));
  std::partial_sort(order.begin(), end, order.end(),
                    [&](uint32_t a, uint32_t b) { return weights[a] != weights[b] ? weights[a] > weights[b] : a < b; });
  order.erase(end, order.end());
  return order;
}

// Its share of the job's bytes plus its share of the job's time in I/O, since the page sorts by both.
inline double importance(const Traffic& traffic, const Analysis& analysis) {
  const auto share = [](auto part, auto managed, auto elsewhere) {
    return static_cast<double>(part) / std::max(static_cast<double>(managed) + static_cast<double>(elsewhere), 1.0);
  };
  return share(traffic.bytes(), analysis.managed.bytes(), analysis.elsewhere.bytes()) +
         share(traffic.time, analysis.managed.time, analysis.elsewhere.time);
}

// The most important nodes of a forest in which parents come before their children.
struct Pruned {
  std::vector<uint32_t> kept;     // in their first order
  std::vector<uint32_t> nearest;  // for each node, the place in `kept` of itself or its nearest ancestor there
};

template <class Nodes, class Weigh>
Pruned prune(const Nodes& nodes, size_t limit, const Weigh& weigh) {
  Pruned pruned{heaviest(nodes, limit, weigh), std::vector<uint32_t>(nodes.size(), kNone)};
  std::sort(pruned.kept.begin(), pruned.kept.end());
  for (uint32_t place = 0; place < pruned.kept.size(); ++place) pruned.nearest[pruned.kept[place]] = place;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (pruned.nearest[index] == kNone && nodes[index].parent != kNone)
      pruned.nearest[index] = pruned.nearest[nodes[index].parent];
  }
  return pruned;
}

}  // namespace sea::trace
