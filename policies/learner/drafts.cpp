#include "policies/learner/drafts.h"

#include <algorithm>

#include "policies/learner/trial.h"

namespace sea::learner {
namespace {

Draft both(Draft first, const Draft& second) {
  first.patterns.insert(first.patterns.end(), second.patterns.begin(), second.patterns.end());
  first.weight += second.weight;
  return first;
}

}  // namespace

void shorten(std::vector<Draft>& drafts, size_t most) {
  while (drafts.size() > most) {
    // A rule for one directory reads better, and the prefetcher starts on it without listing those above.
    constexpr uint64_t kPreferenceForOneDirectory = 64;
    size_t best = 0;
    uint64_t least = UINT64_MAX;
    for (size_t second = 1; second < drafts.size(); ++second) {
      const Draft pair = both(drafts[second - 1], drafts[second]);
      const bool together = pair.patterns.front().directory == pair.patterns.back().directory;
      const uint64_t cost = pair.weight / (together ? kPreferenceForOneDirectory : 1);
      if (cost >= least || pair.glob().size() > kLongestGlob) continue;
      least = cost;
      best = second;
    }
    if (best > 0) drafts[best - 1] = both(drafts[best - 1], drafts[best]);
    drafts.erase(best > 0 ? drafts.begin() + static_cast<ptrdiff_t>(best)
                          : std::ranges::min_element(drafts, {}, &Draft::weight));
  }
}

void Tally::add(const Name& name) {
  ++files;
  bytes += name.size;
  largest = std::max(largest, name.size);
}

void Evidence::add(const Name& name) {
  if (name.fate == Fate::kept) kept.add(name);
  if (name.fate == Fate::passing) passing.add(name);
  if (name.fate == Fate::passing_directory) passing_directories.add(name);
  if (name.fate == Fate::skimmed) skimmed.add(name);
  if (name.fate != Fate::read) return;
  read.add(name);
  first_read = std::min(first_read, name.first_use);
  reopened |= name.opens > 1;
}

std::vector<Evidence> evidence_for(const std::vector<Draft>& drafts, const Observations& seen) {
  std::vector<std::string> globs(drafts.size());
  std::ranges::transform(drafts, globs.begin(), &Draft::glob);
  const Trial trial{globs, seen};
  std::vector<Evidence> evidence(drafts.size() + 1);
  for (const Name& name : seen.names) evidence[std::min<size_t>(trial.first_match(name), drafts.size())].add(name);
  return evidence;
}

}  // namespace sea::learner
