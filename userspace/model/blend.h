// How the code model's answer joins the sketch's. The sketch learns from every run and the model only when it is
// trained, so the model has a say as far as the sketch is in doubt. The predictor's gate then weighs in the history.
#pragma once

#include <functional>

#include "model/output_layer.h"

namespace sea::model {

using SketchGuesses = std::optional<predictor::Guesses>;

// For one need.
struct Share {
  double most = 0;       // from 0 to 1
  double crossover = 1;  // the sketch's doubt at which the model has half of that
  double doubt = 1;      // the model's own mean error, for when the sketch has no answer

  [[nodiscard]] predictor::Guess blend(predictor::Guess sketch, double level) const;
};

struct Comparison {
  predictor::Guess sketch;
  double model;
  double truth;
};
// The share that does best on these tasks, which the model was not fitted to.
Share fit_share(std::span<const Comparison> tasks);

// Leaves alone the needs for which `levels` has nothing.
SketchGuesses blend(SketchGuesses sketch, const Levels& levels, const ForEachNeed<Share>& shares);

bool has_run(const predictor::Task& task, predictor::Past past);

// A model whose guess is whatever a function gives.
class Answering : public predictor::Model {
 public:
  using Function = std::function<SketchGuesses(const predictor::Task&, predictor::Past)>;
  explicit Answering(Function answer) : answer_{std::move(answer)} {}
  explicit Answering(const SketchGuesses& guesses) : answer_{[guesses](auto&, auto) { return guesses; }} {}

  [[nodiscard]] predictor::Sketch sketch(std::string_view script) const override {
    return predictor::nearest_neighbours().sketch(script);
  }
  [[nodiscard]] SketchGuesses guess(const predictor::Task& task, predictor::Past past) const override {
    return answer_(task, past);
  }

 private:
  Function answer_;
};

}  // namespace sea::model
