#include "model/blend.h"

namespace sea::model {

predictor::Guess Share::blend(predictor::Guess sketch, double level) const {
  if (sketch.doubt == 0) return {level, doubt};
  const double ratio = crossover / sketch.doubt;
  // The doubt stays the sketch's, since that is what the history's bounds are calibrated to.
  return {std::lerp(sketch.level, level, most / (1 + ratio * ratio)), sketch.doubt};
}

Share fit_share(std::span<const Comparison> tasks) {
  const auto error = [&](const Share& share) {
    double sum = 0;
    for (const Comparison& task : tasks) sum += std::abs(share.blend(task.sketch, task.model).level - task.truth);
    return sum;
  };
  Share best;
  for (const double most : {0.25, 0.5, 0.75, 1.0}) {
    for (const double crossover : {4.0, 2.0, 1.0, 0.5, 0.25, 0.125, 0.0}) {
      if (error({most, crossover}) < error(best)) best = {most, crossover};
    }
  }
  double sum = 0;
  for (const Comparison& task : tasks) sum += std::abs(task.model - task.truth);
  if (!tasks.empty()) best.doubt = std::max(sum / static_cast<double>(tasks.size()), 0.1);
  return best;
}

SketchGuesses blend(SketchGuesses sketch, const Levels& levels, const ForEachNeed<Share>& shares) {
  for (const predictor::Need need : predictor::kNeeds) {
    const std::optional<double> level = levels[need];
    if (!level) continue;
    predictor::Guesses guesses = sketch.value_or(predictor::Guesses{});
    *std::array{&guesses.memory, &guesses.footprint, &guesses.time}[need] =
        shares[need].blend(guesses.of(need), *level);
    sketch = guesses;
  }
  return sketch;
}

bool has_run(const predictor::Task& task, predictor::Past past) {
  return std::ranges::any_of(past, [&](auto* run) { return run->status == 0 && run->task.identity == task.identity; });
}

}  // namespace sea::model
