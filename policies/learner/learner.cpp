#include "policies/learner/learner.h"

#include <algorithm>

#include "policies/learner/cover.h"
#include "policies/learner/inputs.h"
#include "policies/learner/parameters.h"
#include "policies/learner/trial.h"
#include "policies/learner/writing.h"

namespace sea::learner {
namespace {

constexpr size_t kMostPrefetchRules = 4;
constexpr size_t kMostDeferRules = 3;
static_assert(kMostPrefetchRules + kMostDeferRules + 3 == kMostRules);

constexpr uint64_t kLargeFile = 64 << 20;
// Below this, a tier has room to spare, and eviction would only cost round trips.
constexpr uint64_t kWorthEvicting = 256 << 20;

bool is_large(const Name& name) { return name.size >= kLargeFile; }
bool stays(const Name& name) { return !name.passes(); }

// One that is opened again would then be written on the base.
bool is_evictable(const Name& name) {
  return name.fate == Fate::kept && !name.read_back && name.opens <= 1 && name.size >= kLargeFile / 16;
}

class Learner {
 public:
  explicit Learner(const Observations& seen) : seen_{seen} {}

  Conclusions conclude() && {
    std::vector<Draft> partial = draft_partial_prefetches(seen_);
    partial.resize(std::min(partial.size(), kMostPrefetchRules / 2));
    add(draft_prefetches(seen_), kMostPrefetchRules - partial.size(), {.prefetch = true});
    result_.rules.insert(result_.rules.end(), partial.begin(), partial.end());
    add_rules_for_kept_files();
    add_rules_for_passing_names();
    settle_rules();
    result_.delay = delay();
    result_.automatic_prefetch = automatic_prefetch();
    result_.suggestions = suggest(seen_);
    return std::move(result_);
  }

 private:
  void add(std::vector<Draft> drafts, size_t most, const Draft& kind) {
    shorten(drafts, most);
    for (Draft& draft : drafts) {
      result_.rules.push_back(kind);
      result_.rules.back().patterns = std::move(draft.patterns);
    }
  }

  [[nodiscard]] bool worth_evicting(uint64_t bytes) const { return bytes >= kWorthEvicting * seen_.jobs.size(); }

  void add_rules_for_kept_files() {
    Tally evictable;
    for (const Name& name : seen_.names) {
      if (is_evictable(name)) evictable.add(name);
    }
    const bool evicts = worth_evicting(evictable.bytes);
    const auto moves = [&](const Name& name) { return evicts && is_evictable(name); };
    const auto is_large_and_kept = [](const Name& name) { return name.fate == Fate::kept && is_large(name); };
    add(cover(seen_, moves, [&](const Name& name) { return !moves(name); }), 1,
        {.action = Action::move, .sized = evictable.largest >= kLargeFile});
    add(cover(
            seen_, [&](const Name& name) { return is_large_and_kept(name) && !moves(name); },
            [&](const Name& name) { return !is_large_and_kept(name); }),
        1, {.sized = true});
  }

  void add_rules_for_passing_names() {
    // Large files have a rule to themselves, or small ones too would pass over a tier that has room for them.
    std::vector<Draft> large = cover(
        seen_, [](const Name& name) { return name.passes() && is_large(name); },
        [](const Name& name) { return stays(name) || (name.size > 0 && name.size < kLargeFile / 4); });
    shorten(large, 1);
    const Trial covered{large.empty() ? std::vector<std::string>{} : std::vector{large[0].glob()}, seen_};
    add(large, 1, {.action = Action::defer, .sized = true});
    add(cover(
            seen_, [&](const Name& name) { return name.passes() && !covered.matches(name); },
            [](const Name& name) { return stays(name); }),
        kMostDeferRules, {.action = Action::defer});
  }

  // Tries the rules together on every name, and keeps those that do what they are for.
  void settle_rules() {
    std::vector<Draft> useful;
    result_.evidence = evidence_for(result_.rules, seen_);
    for (size_t index = 0; index < result_.rules.size(); ++index) {
      Draft& rule = result_.rules[index];
      const Evidence& evidence = result_.evidence[index];
      if (rule.prefetch && !evidence.reopened && worth_evicting(evidence.read.bytes)) rule.action = Action::move;
      const uint64_t served = !rule.ranges.empty() ? evidence.skimmed.files
                              : rule.prefetch      ? evidence.read.files
                              : rule.action == Action::defer
                                  ? evidence.passing.files + evidence.passing_directories.files
                                  : evidence.kept.files;
      if (served > 0) useful.push_back(rule);
    }
    if (useful.size() < result_.rules.size()) result_.evidence = evidence_for(useful, seen_);
    result_.rules = std::move(useful);
  }

  [[nodiscard]] Delay delay() const {
    Tally passing;
    uint64_t rewrites = 0;
    for (const Name& name : seen_.names) {
      constexpr uint32_t kOpensToMakeAFile = 4;  // image libraries write a header, set the size, and then fill it
      if (name.passes()) passing.add(name);
      if (name.fate == Fate::kept && name.opens_to_write > kOpensToMakeAFile)
        rewrites += std::min(name.weight(), kWorthEvicting) * (name.opens_to_write - 1);
    }
    Tally deferred;
    for (size_t index = 0; index < result_.rules.size(); ++index) {
      if (result_.rules[index].action != Action::defer) continue;
      const Evidence& evidence = result_.evidence[index];
      deferred.files += evidence.passing.files + evidence.passing_directories.files;
      deferred.bytes += evidence.passing.bytes;
    }
    if (passing.files - deferred.files > passing.files / 50 || passing.bytes - deferred.bytes > passing.bytes / 50)
      return Delay::for_passing_files;
    return rewrites >= kLargeFile / 4 * seen_.jobs.size() ? Delay::for_rewritten_files : Delay::none;
  }

  [[nodiscard]] std::optional<bool> automatic_prefetch() const {
    constexpr uint64_t kFewestToGuessAt = 16;
    const auto inputs = static_cast<uint64_t>(std::ranges::count(seen_.names, Fate::read, &Name::fate));
    const bool has_rule = std::ranges::any_of(result_.rules, &Draft::prefetch);
    if (inputs == 0 && !has_rule && std::ranges::count(seen_.names, Fate::skimmed, &Name::fate) > 1) return false;
    const uint64_t missed = result_.evidence.back().read.files;
    if (has_rule && missed >= kFewestToGuessAt * seen_.jobs.size() && missed > inputs / 4) return true;
    return {};
  }

  const Observations& seen_;
  Conclusions result_;
};

}  // namespace

LearnedPolicy learn(Observations seen) {
  find_parameters(seen);
  return {policy_text(Learner{seen}.conclude(), seen), seen.warnings};
}

}  // namespace sea::learner
