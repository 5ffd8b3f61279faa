#include "policies/simulator/tuning.h"

#include <algorithm>
#include <array>
#include <numeric>

namespace sea::simulator {
namespace {

// A smaller gain is within the model's error.
constexpr double kLeastGain = 0.02;
constexpr Nanoseconds kLeastSaving = 10 * kMillisecond;
// Each step up the delays leaves finished outputs dirty for longer, and must earn that.
constexpr double kGainForLongerDelay = 0.05;
constexpr std::array<Nanoseconds, 9> kDelays{0,           100 * kMillisecond, 250 * kMillisecond, kSecond,
                                             2 * kSecond, 5 * kSecond,        10 * kSecond,       30 * kSecond,
                                             60 * kSecond};
constexpr std::array<int64_t, 5> kBudgetsIn32nds{1, 4, 8, 16, 24};
constexpr int kMostRounds = 3;

class Search {
 public:
  Search(const Simulator& simulator, const Settings& start) : simulator_{simulator}, best_{run(start)} {}

  Tuning tune() {
    const Trial before = best_;
    for (int round = 0; round < kMostRounds; ++round) {
      const Nanoseconds time = best_.outcome.time;
      try_guessing();
      try_budgets();
      try_delays();
      if (best_.outcome.time == time) break;
    }
    return {before, best_, tried_.size()};
  }

 private:
  Trial run(const Settings& settings) {
    const auto earlier = std::ranges::find_if(tried_, [&](const Trial& trial) {
      return trial.settings.flush.delay == settings.flush.delay &&
             trial.settings.flush.delay_is_given == settings.flush.delay_is_given &&
             trial.settings.guesses == settings.guesses && trial.settings.prefetch_budget == settings.prefetch_budget;
    });
    return earlier != tried_.end() ? *earlier : tried_.emplace_back(Trial{settings, simulator_.with_sea(settings)});
  }

  void consider(const Settings& settings, double least_gain = kLeastGain) {
    Trial trial = run(settings);
    const Nanoseconds saving = best_.outcome.time - trial.outcome.time;
    if (saving >= kLeastSaving && static_cast<double>(saving) >= least_gain * static_cast<double>(best_.outcome.time))
      best_ = std::move(trial);
  }

  void try_guessing() {
    Settings settings = best_.settings;
    settings.guesses = !settings.guesses;
    consider(settings);
  }

  void try_budgets() {
    constexpr int64_t kUnit = 1024;
    Settings settings = best_.settings;
    if (!settings.guesses && !simulator_.has_files_to_prefetch()) return;
    const int64_t room = std::accumulate(settings.tiers.begin(), settings.tiers.end(), int64_t{0});
    for (const int64_t share : kBudgetsIn32nds) {
      settings.prefetch_budget = std::max(room / 32 * share / kUnit, int64_t{1}) * kUnit;
      consider(settings);
    }
  }

  // Outwards from the present delay, so that of two that are about as good the nearer wins.
  void try_delays() {
    Settings settings = best_.settings;
    const Nanoseconds present = settings.flush.delay;
    // Writing any delay, even the usual one, turns off the early flush of large files.
    settings.flush.delay_is_given = true;
    for (size_t index = kDelays.size(); index-- > 0;) {
      settings.flush.delay = kDelays[index];
      if (kDelays[index] < present) consider(settings);
    }
    for (const Nanoseconds delay : kDelays) {
      settings.flush.delay = delay;
      if (delay >= present) consider(settings, kGainForLongerDelay);
    }
  }

  const Simulator& simulator_;
  std::vector<Trial> tried_;
  Trial best_;
};

}  // namespace

Tuning tune(const Simulator& simulator, const Settings& start) { return Search{simulator, start}.tune(); }

}  // namespace sea::simulator
