#include "policies/predictor/cascade.h"

#include <vector>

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
constexpr double kStrongestPull = 0.9;
constexpr double kFurthestFromHistory = 2;  // in powers of two, beyond what the input's size explains

constexpr double kCoverage = 0.96;
constexpr size_t kFewestCalibrating = 40;
constexpr size_t kMostCalibrating = 1000;
constexpr double kDoubtsIfUncalibrated = 2.5;
constexpr double kWidestMargin = 5;  // in powers of two

int64_t with_headroom(int64_t bytes) { return bytes + bytes / 8 + kSmallestSize; }

double factor_between(int64_t least, int64_t most, int64_t trifle = kTrifle) {
  return static_cast<double>(most + trifle) / static_cast<double>(least + trifle);
}

struct Spread {
  int64_t least = 0;
  int64_t median = 0;
  int64_t most = 0;

  static Spread of(std::vector<int64_t> sizes) {
    if (sizes.empty()) return {};
    std::ranges::sort(sizes);
    return {sizes.front(), sizes[sizes.size() / 2], sizes.back()};
  }
  [[nodiscard]] double factor() const { return factor_between(least, most); }
};

// The latest runs of this very script.
struct OwnHistory {
  size_t runs = 0;
  Spread memory;
  Spread footprint;
  double input_factor = 1;  // by which the task's input lies outside theirs
  int64_t peak_gpu_memory = -1;
  int64_t failed_peak = 0;  // since the last success; it may have died for want of more

  OwnHistory(const Task& task, std::span<const Run> past, int64_t now) {
    std::array<std::vector<int64_t>, 3> sizes;
    for (auto run = past.rbegin(); run != past.rend() && runs < kMostOwnRuns; ++run) {
      if (run->task.identity != task.identity || run->ended_at < now - kRecentSeconds) continue;
      peak_gpu_memory = std::max(peak_gpu_memory, run->peak_gpu_memory);
      if (run->status != 0 && runs == 0) failed_peak = std::max(failed_peak, run->peak_memory);
      if (run->status != 0) continue;
      ++runs;
      sizes[0].push_back(run->peak_memory);
      sizes[1].push_back(run->footprint);
      sizes[2].push_back(run->task.input_bytes);
    }
    memory = Spread::of(sizes[0]);
    footprint = Spread::of(sizes[1]);
    const Spread input = Spread::of(sizes[2]);
    input_factor = std::max({1.0, factor_between(input.most, task.input_bytes, kTriflingInput),
                             factor_between(task.input_bytes, input.least, kTriflingInput)});
  }

  [[nodiscard]] bool is_reliable() const {
    return runs >= kFewestReliable && memory.factor() <= kMemoryAgreement &&
           footprint.factor() <= kFootprintAgreement && input_factor <= kInputAgreement;
  }
  [[nodiscard]] double reliability(const Spread& sizes) const {
    const auto count = static_cast<double>(runs);
    return count / (count + 1) / sizes.factor() / (input_factor * input_factor);
  }
  [[nodiscard]] Guess guess(const Spread& sizes) const {
    return {level_of(sizes.median), 0.1 + std::log2(sizes.factor() * input_factor) / 2};
  }
};

Guess fused(Guess model, const OwnHistory& own, const Spread& sizes) {
  const Guess history = own.guess(sizes);
  const double pull = std::min(own.reliability(sizes), kStrongestPull);
  const double leeway = kFurthestFromHistory + std::log2(own.input_factor);
  const double level = std::clamp(model.level, level_of(sizes.least) - leeway, level_of(sizes.most) + leeway);
  return {std::lerp(level, history.level, pull), std::lerp(model.doubt, history.doubt, pull)};
}

// How many times its own doubt a prediction has to be raised to have covered nearly all of the latest runs.
double doubts_to_allow(std::span<const Run> past, size_t& calibrating_runs) {
  std::vector<double> errors;
  for (auto run = past.rbegin(); run != past.rend() && errors.size() < kMostCalibrating; ++run) {
    const Guess& guess = run->predicted_memory;
    if (run->status == 0 && guess.doubt > 0) errors.push_back((level_of(run->peak_memory) - guess.level) / guess.doubt);
  }
  if (errors.size() < kFewestCalibrating) return kDoubtsIfUncalibrated;
  calibrating_runs = errors.size();
  const auto rank = errors.begin() + static_cast<ptrdiff_t>(kCoverage * static_cast<double>(errors.size()));
  std::nth_element(errors.begin(), rank, errors.end());
  // A long row of easy predictions says little about a hard one.
  return std::max(*rank, 1.25);
}

int64_t bound_of(Guess guess, double doubts) {
  return with_headroom(bytes_at(guess.level + std::min(doubts * guess.doubt, kWidestMargin)));
}

}  // namespace

const char* name_of(Source source) {
  return std::array{"none", "model", "fused", "history"}.at(static_cast<size_t>(source));
}

Prediction predict(const Task& task, std::span<const Run> past, int64_t now, const Model& model, Use use) {
  past = past.last(std::min(past.size(), kMostRuns));
  const OwnHistory own{task, use == Use::only_model ? past.first(0) : past, now};
  Prediction answer{
      .peak_gpu_memory = own.peak_gpu_memory, .own_runs = own.runs, .reliability = own.reliability(own.memory)};
  Guess footprint;
  if (own.is_reliable() || (use == Use::only_history && own.runs > 0)) {
    answer.source = Source::history;
    answer.peak_memory = own.memory.median;
    answer.footprint = own.footprint.median;
  } else if (const auto guesses = use == Use::only_history ? std::nullopt : model.guess(task, past)) {
    answer.source = own.runs > 0 ? Source::fused : Source::model;
    answer.similar_runs = guesses->similar_runs;
    answer.memory = own.runs > 0 ? fused(guesses->memory, own, own.memory) : guesses->memory;
    footprint = own.runs > 0 ? fused(guesses->footprint, own, own.footprint) : guesses->footprint;
    answer.peak_memory = bytes_at(answer.memory.level);
    answer.footprint = bytes_at(footprint.level);
    const double doubts = doubts_to_allow(past, answer.calibrating_runs);
    answer.memory_bound = bound_of(answer.memory, doubts);
    answer.footprint_bound = bound_of(footprint, doubts);
  } else {
    return answer;
  }
  if (own.input_factor <= kInputAgreement || answer.source == Source::history) {
    answer.memory_bound = std::max({answer.memory_bound, with_headroom(own.memory.most), 2 * own.failed_peak});
    answer.footprint_bound = std::max(answer.footprint_bound, with_headroom(own.footprint.most));
  }
  return answer;
}

}  // namespace sea::predictor
