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

// Nobody has to read the history's rules, and a rule that joins several patterns must list more directories.
constexpr size_t kMostRememberedPrefetchRules = 8;
constexpr size_t kMostEarlyRules = 2;

constexpr uint64_t kLargeFile = 64 << 20;
// Below this, a tier has room to spare, and eviction would only cost round trips.
constexpr uint64_t kWorthEvicting = 256 << 20;

bool is_large(const Name& name) { return name.size >= kLargeFile; }
bool stays(const Name& name) { return !name.passes(); }

bool is_final(const Name& name) { return name.fate == Fate::kept && !name.is_rewritten; }
bool is_superseded(const Name& name) { return name.fate == Fate::passing || name.is_rewritten; }

// The history's copies are checked again once they are a second or so old, which for a small file costs half as much as
// fetching it.
bool is_needed_late(const Draft& draft) {
  constexpr uint64_t kWorthACheck = 2 << 20;
  return draft.first_use > kSecond && draft.weight < draft.files * kWorthACheck;
}

std::vector<std::string> globs_with(bool policy::Rule::*effect, const policy::Policy& policy) {
  std::vector<std::string> globs;
  for (const policy::Rule& rule : policy.rules) {
    if (rule.*effect) globs.push_back(rule.pattern);
  }
  return globs;
}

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

  Conclusions conclude_from_run(const policy::Policy& earlier) && {
    add_foreseen_prefetches(globs_with(&policy::Rule::prefetch, earlier));
    add_rules_for_passing_names();
    const Trial was_early{globs_with(&policy::Rule::early, earlier), seen_};
    add_rules_for_final_files(std::ranges::any_of(
        seen_.names, [&](const Name& name) { return is_superseded(name) && was_early.matches(name); }));
    add_rules_for_kept_files();
    // A rule on trial must not take the names of one in force.
    std::stable_partition(result_.rules.begin(), result_.rules.end(), [](const Draft& rule) { return !rule.on_trial; });
    settle_rules();
    return std::move(result_);
  }

 private:
  // A job that takes its subject from a list reads other files each time, and no variable explains which.
  void add_foreseen_prefetches(const std::vector<std::string>& earlier_globs) {
    const Trial earlier{earlier_globs, seen_};
    const auto is_surprise = [&](const Draft& draft) {
      if (earlier_globs.empty()) return false;
      const Trial trial{std::vector{draft.glob()}, seen_};
      int64_t balance = 0;
      for (const Name& name : seen_.names) {
        if (name.is_input() && trial.matches(name)) balance += earlier.matches(name) ? 1 : -1;
      }
      return balance < 0;
    };
    std::vector<Draft> foreseen;
    std::vector<Draft> late;
    std::vector<Draft> surprises;
    for (Draft& draft : draft_prefetches(seen_))
      (is_surprise(draft) ? surprises : is_needed_late(draft) ? late : foreseen).push_back(std::move(draft));
    add(std::move(foreseen), kMostRememberedPrefetchRules, {.prefetch = true});
    add(std::move(late), kMostPrefetchRules, {.prefetch = true, .lazy = true});
    add(std::move(surprises), kMostPrefetchRules, {.prefetch = true, .on_trial = true});
    std::vector<Draft> partial = draft_partial_prefetches(seen_);
    partial.resize(std::min(partial.size(), kMostPrefetchRules / 2));
    for (Draft& draft : partial) {
      draft.on_trial = is_surprise(draft);
      result_.rules.push_back(std::move(draft));
    }
  }

  // A shorter delay for all files would also send those that the next run names in a new way.
  void add_rules_for_final_files(bool on_trial) {
    const auto is_large_and_final = [](const Name& name) { return is_final(name) && is_large(name); };
    add(cover(seen_, is_large_and_final, [&](const Name& name) { return !is_large_and_final(name); }), 1,
        {.sized = true, .early = true, .on_trial = on_trial});
    add(cover(
            seen_, [](const Name& name) { return is_final(name); },
            [](const Name& name) { return is_superseded(name); }),
        kMostEarlyRules, {.early = true, .on_trial = on_trial});
  }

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
    const auto inputs = static_cast<uint64_t>(std::ranges::count(seen_.names, Fate::read, &Name::fate));
    const bool has_rule = std::ranges::any_of(result_.rules, &Draft::prefetch);
    if (inputs == 0 && !has_rule && std::ranges::count(seen_.names, Fate::skimmed, &Name::fate) > 1) return false;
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

std::string learn_from_run(Observations seen, const policy::Policy& earlier) {
  find_parameters(seen);
  return history_text(Learner{seen}.conclude_from_run(earlier));
}

}  // namespace sea::learner
