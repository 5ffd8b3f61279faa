#include "policies/predictor/gate.h"

#include <vector>

namespace sea::predictor {
namespace {

constexpr size_t kMostLessons = 1000;

bool teaches(const Run& run, Need need) {
  return run.status == 0 && run.amount(need) != kUnknown && run.forecasts[need].given.doubt > 0;
}

}  // namespace

double pull_of_history(Past past, Need need, double reliability) {
  constexpr size_t kSteps = 8;
  constexpr double kAlikeReliability = 0.2;
  // Until runs say otherwise, a history counts for as much as it is reliable.
  constexpr double kWeightOfPrior = 0.1;
  const auto pull_at = [](size_t step) { return static_cast<double>(step) / kSteps; };
  std::array<double, kSteps + 1> errors{};
  for (size_t step = 0; step <= kSteps; ++step) errors[step] = kWeightOfPrior * std::abs(pull_at(step) - reliability);
  size_t lessons = 0;
  for (size_t index = past.size(); index-- > 0 && lessons < kMostLessons;) {
    const Run& run = *past[index];
    const Forecast& forecast = run.forecasts[need];
    if (!teaches(run, need) || forecast.reliability == 0) continue;
    ++lessons;
    const double weight = std::exp(-std::abs(forecast.reliability - reliability) / kAlikeReliability);
    for (size_t step = 0; step <= kSteps; ++step)
      errors[step] += weight * std::abs(std::lerp(forecast.by_model, forecast.by_history, pull_at(step)) -
                                        level_of(run.amount(need)));
  }
  return pull_at(std::ranges::min_element(errors) - errors.begin());
}

Calibration calibrate(Past past, Need need) {
  constexpr size_t kFewestLessons = 40;
  constexpr double kDoubtsIfUncalibrated = 2;
  // A long row of easy predictions says little about a hard one.
  constexpr double kFewestDoubts = 1;
  std::vector<double> errors;
  for (size_t index = past.size(); index-- > 0 && errors.size() < kMostLessons;) {
    const Run& run = *past[index];
    const Guess& guess = run.forecasts[need].given;
    if (teaches(run, need)) errors.push_back((level_of(run.amount(need)) - guess.level) / guess.doubt);
  }
  if (errors.size() < kFewestLessons) return {kDoubtsIfUncalibrated};
  const auto rank = errors.begin() + static_cast<ptrdiff_t>(errors.size() * (kRunsForEachMiss - 1) / kRunsForEachMiss);
  std::nth_element(errors.begin(), rank, errors.end());
  return {std::max(*rank, kFewestDoubts), errors.size()};
}

}  // namespace sea::predictor
