// Predicts a job's memory and footprint: from its own history if that is reliable, and else with a model's help.
#pragma once

#include "policies/predictor/model.h"

namespace sea::predictor {

inline constexpr size_t kMostRuns = 10'000;

enum class Source : uint8_t { none, model, fused, history };
const char* name_of(Source source);

// For comparing the cascade with each of its parts.
enum class Use : uint8_t { both, only_history, only_model };

struct Prediction {
  Source source = Source::none;
  int64_t peak_memory = 0;
  int64_t memory_bound = 0;
  int64_t footprint = 0;
  int64_t footprint_bound = 0;
  int64_t peak_gpu_memory = -1;  // the most in this script's runs, if any was measured
  Guess memory;                  // to be kept with the run
  size_t own_runs = 0;
  size_t similar_runs = 0;
  size_t calibrating_runs = 0;  // 0 if there were too few, and the bound is only a rule of thumb
  double reliability = 0;       // of its own history, from 0 to 1
};

// `past` is oldest first, and `now` in seconds since the epoch.
Prediction predict(const Task& task, std::span<const Run> past, int64_t now, const Model& model, Use use = Use::both);

}  // namespace sea::predictor
