#include "policies/predictor/cascade.h"

#include "policies/predictor/gate.h"

namespace sea::predictor {
namespace {

constexpr int64_t kRecentSeconds = 90 * 24 * 3600;
constexpr size_t kMostOwnRuns = 5;
constexpr size_t kFewestReliable = 3;
// Runs agree if they are within these factors, leaving aside differences that matter to no one.
constexpr double kMemoryAgreement = 1.3;
constexpr double kFootprintAgreement = 1.5;
constexpr double kInputAgreement = 1.5;
constexpr int64_t kTrifle = 16 << 20;
constexpr int64_t kTriflingInput = 64 << 10;
constexpr double kWidestMargin = 4;  // in powers of two
constexpr double kFarLargerInput = 4;
// Of each need. A program that holds or unpacks its input takes several times its size, and few are slower than a
// megabyte a second.
constexpr std::array<double, kNeeds.size()> kMostForEachByteOfInput{8, 8, 1};

// A busy node or file system slows a job by more than it changes its size, and one that runs out of time is lost.
int64_t with_headroom(int64_t amount, Need need) { return amount + amount / (need == kTime ? 2 : 8) + kSmallestSize; }

double factor_between(int64_t least, int64_t most, int64_t trifle = kTrifle) {
  return static_cast<double>(most + trifle) / static_cast<double>(least + trifle);
}

struct Spread {
  size_t count = 0;
  int64_t least = 0;
  int64_t median = 0;
  int64_t most = 0;

  static Spread of(std::vector<int64_t> sizes) {
    std::erase(sizes, kUnknown);
    if (sizes.empty()) return {};
    std::ranges::sort(sizes);
    return {sizes.size(), sizes.front(), sizes[sizes.size() / 2], sizes.back()};
  }
  [[nodiscard]] double factor() const { return factor_between(least, most); }
};

// The latest runs of this very script.
struct OwnHistory {
  size_t runs = 0;
  std::array<Spread, kNeeds.size()> spreads;
  std::array<int64_t, kNeeds.size()> failed_at{};  // since the last success; it may have died for want of more
  double input_factor = 1;                         // by which the task's input lies outside theirs
  int64_t peak_gpu_memory = kUnknown;
  bool is_known_by_name = false;

  OwnHistory(const Task& task, Past past, int64_t now) {
    std::array<std::vector<int64_t>, kNeeds.size()> amounts;
    std::vector<int64_t> inputs;
    for (size_t index = past.size(); index-- > 0 && runs < kMostOwnRuns;) {
      const Run* run = past[index];
      const bool is_own =
          run->task.identity == task.identity || (run->task.is_only_a_name() && run->task.program == task.program);
      if (!is_own || run->ended_at < now - kRecentSeconds) continue;
      peak_gpu_memory = std::max(peak_gpu_memory, run->peak_gpu_memory);
      for (const Need need : {kMemory, kTime}) {
        if (run->status != 0 && runs == 0) failed_at[need] = std::max(failed_at[need], run->amount(need));
      }
      if (run->status != 0) continue;
      ++runs;
      is_known_by_name |= run->task.is_only_a_name();
      for (const Need need : kNeeds) amounts[need].push_back(run->amount(need));
      inputs.push_back(run->task.is_only_a_name() ? task.input_bytes : run->task.input_bytes);
    }
    std::ranges::transform(amounts, spreads.begin(), Spread::of);
    const Spread input = Spread::of(inputs);
    input_factor = std::max({1.0, factor_between(input.most, task.input_bytes, kTriflingInput),
                             factor_between(task.input_bytes, input.least, kTriflingInput)});
  }

  [[nodiscard]] bool is_reliable() const {
    return runs >= kFewestReliable && spreads[kMemory].factor() <= kMemoryAgreement &&
           spreads[kFootprint].factor() <= kFootprintAgreement && input_factor <= kInputAgreement;
  }
  [[nodiscard]] double reliability(Need need) const {
    const auto count = static_cast<double>(spreads[need].count);
    return count / (count + 1) / spreads[need].factor() / (input_factor * input_factor);
  }
  [[nodiscard]] Guess guess(Need need) const {
    return {level_of(spreads[need].median), 0.1 + std::log2(spreads[need].factor() * input_factor) / 2};
  }
};

Forecast fuse(Guess model, const OwnHistory& own, Past past, Need need) {
  const Spread& sizes = own.spreads[need];
  if (sizes.count == 0) return {model};
  const Guess history = own.guess(need);
  if (model.doubt == 0) return {history};
  const double pull = pull_of_history(past, need, own.reliability(need));
  const double level = std::lerp(model.level, history.level, pull);
  const double above = std::lerp(model.level + model.doubt, history.level + history.doubt, pull) - level;
  return {{level, std::max(above, 0.1)}, model.level, history.level, own.reliability(need)};
}

// Runs on small inputs, such as a trial's, do not show how a job grows, so its bounds allow for the worst.
void allow_for_larger_input(const Task& task, Past past, Prediction& answer) {
  const Run* largest = nullptr;
  for (const Run* run : past) {
    if (run->status == 0 && run->task.program == task.program && run->task.input_bytes > 0 &&
        (largest == nullptr || run->task.input_bytes >= largest->task.input_bytes))
      largest = run;
  }
  if (largest == nullptr) return;
  // An argument may name what that run wrote.
  const int64_t input = std::max<int64_t>(task.input_bytes - std::max<int64_t>(largest->footprint, 0), 0);
  const double growth = factor_between(largest->task.input_bytes, input, kTriflingInput);
  if (growth < kFarLargerInput) return;
  answer.input_growth = factor_between(largest->task.input_bytes, task.input_bytes, 0);
  const auto added = static_cast<double>(task.input_bytes - largest->task.input_bytes);
  for (const Need need : kNeeds) {
    const auto seen = static_cast<double>(std::max<int64_t>(largest->amount(need), 1));
    const double worst = std::min(seen * answer.input_growth, seen + kMostForEachByteOfInput[need] * added);
    Estimate& estimate = answer.of(need);
    if (estimate.is_known) estimate.bound = std::max(estimate.bound, with_headroom(bytes_at(std::log2(worst)), need));
  }
}

}  // namespace

const char* name_of(Source source) {
  return std::array{"none", "model", "fused", "history"}.at(static_cast<size_t>(source));
}

Prediction predict(const Task& task, Past past, int64_t now, const Model& model, Use use) {
  past = past.last(std::min(past.size(), kMostRuns));
  const OwnHistory own{task, use == Use::only_model ? past.first(0) : past, now};
  Prediction answer{.peak_gpu_memory = own.peak_gpu_memory, .own_runs = own.runs};
  const bool skips_model = own.is_reliable() || use == Use::only_history;
  const std::optional<Guesses> guesses = skips_model ? std::nullopt : model.guess(task, past);
  if (!guesses && own.runs == 0) return answer;
  answer.source = !guesses ? Source::history : own.runs > 0 ? Source::fused : Source::model;
  answer.similar_runs = guesses ? guesses->similar_runs : 0;
  answer.is_known_by_name = own.is_known_by_name;
  answer.has_just_failed = own.failed_at != decltype(own.failed_at){};
  answer.resembles_nothing = own.runs == 0 && !answer.has_just_failed && guesses && guesses->resembles_nothing;
  for (const Need need : kNeeds) {
    Estimate& estimate = answer.of(need);
    const Spread& sizes = own.spreads[need];
    if (guesses) {
      const Guess guess = (answer.forecasts[need] = fuse(guesses->of(need), own, past, need)).given;
      if (guess.doubt == 0) continue;
      const Calibration calibration = calibrate(past, need);
      const double margin = std::min(calibration.doubts * guess.doubt, kWidestMargin);
      estimate = {bytes_at(guess.level), with_headroom(bytes_at(guess.level + margin), need), true};
      if (need == kMemory) answer.calibrating_runs = calibration.runs;
    } else {
      estimate = {sizes.median, 0, sizes.count > 0};
    }
    // Of a job that has only ever failed, it is known how much was not enough.
    if (own.runs == 0) estimate.amount = std::max(estimate.amount, own.failed_at[need]);
    if (estimate.is_known && (own.input_factor <= kInputAgreement || own.runs == 0 || !guesses))
      estimate.bound = std::max({estimate.bound, with_headroom(sizes.most, need), 2 * own.failed_at[need]});
  }
  allow_for_larger_input(task, past, answer);
  return answer;
}

Prediction Replay::next(Run run, const Model& model) {
  const Prediction answer = predict(run.task, past(), run.ended_at, model, use_);
  run.forecasts = answer.forecasts;
  add(run);
  return answer;
}

}  // namespace sea::predictor
