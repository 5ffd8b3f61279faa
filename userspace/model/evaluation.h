// Replays the tasks that a model has not seen, and decides where Sea is to use it. Everything here throws Refusal.
#pragma once

#include "model/training.h"

namespace sea::model {

// `current` is the sketch with the history, as Sea predicts without the model, and `fusion` is all three.
enum Predictor : uint8_t { kHistory, kSketch, kCurrent, kFrozen, kAdapted, kFusion };
inline constexpr std::array kPredictorNames{"history", "sketch", "without_model", "frozen", "adapted", "fusion"};

// Whether a task's very script had run, and whether its program had.
enum Group : uint8_t { kAll, kKnownScripts, kNewScripts, kNewPrograms };
inline constexpr std::array kGroupNames{"all", "known_scripts", "new_scripts", "new_programs"};

struct Score {
  size_t tasks = 0;
  std::array<double, kPredictorNames.size()> errors{};  // the mean of |log2(predicted / real)|
  bool won = false;                                     // the fusion, over Sea without the model, by more than chance
};

struct Evaluation {
  ForEachNeed<std::array<Score, kGroupNames.size()>> scores;
  // The part of the tasks whose memory exceeded its bound, without the model and with it.
  std::array<double, 2> exceeded{};

  [[nodiscard]] bool uses_model(size_t need, bool has_run) const {
    return scores[need][has_run ? kKnownScripts : kNewScripts].won;
  }
  [[nodiscard]] nlohmann::json json() const;
  // Nothing if the model has not been evaluated since it was trained.
  static std::optional<Evaluation> read(const Directory& directory);
};

// Stores the result, which is in force from then on.
Evaluation evaluate(const Directory& directory, Tasks tasks);

}  // namespace sea::model
