// Predicts a job's memory, footprint and time: from its own history if that is reliable, and else with a model's help.
#pragma once

#include <memory>
#include <vector>

#include "policies/predictor/model.h"

namespace sea::predictor {

inline constexpr size_t kMostRuns = 10'000;

enum class Source : uint8_t { none, model, fused, history };
const char* name_of(Source source);

// For comparing the cascade with each of its parts.
enum class Use : uint8_t { both, only_history, only_model };

struct Estimate {
  int64_t amount = 0;
  int64_t bound = 0;
  bool is_known = false;
};

struct Prediction {
  Source source = Source::none;
  Estimate memory;
  Estimate footprint;
  Estimate microseconds;
  int64_t peak_gpu_memory = kUnknown;               // the most in this script's runs
  std::array<Forecast, kNeeds.size()> forecasts{};  // to be kept with the run
  size_t own_runs = 0;
  size_t similar_runs = 0;
  size_t calibrating_runs = 0;  // 0 if there were too few, and the bound is only a rule of thumb
  bool resembles_nothing = false;
  bool is_known_by_name = false;  // some of its own runs are imported jobs that share only its name
  bool has_just_failed = false;
  double input_growth = 1;  // from the largest input that its program has had, if that is far smaller

  Estimate& of(Need need) { return *std::array{&memory, &footprint, &microseconds}[need]; }
};

// `now` is in seconds since the epoch.
Prediction predict(const Task& task, Past past, int64_t now, const Model& model, Use use = Use::both);

// Predicts each of a row of runs from those before it, as if they were happening.
class Replay {
 public:
  explicit Replay(Use use = Use::both) : use_{use} {}

  // With whatever forecasts it has.
  void add(const Run& run) { past_.push_back(runs_.emplace_back(std::make_unique<Run>(run)).get()); }

  // Looks only at the run's task, and then adds the run to the past.
  Prediction next(Run run, const Model& model);
  // The runs that a prediction goes by.
  [[nodiscard]] Past past() const { return Past{past_}.last(std::min(past_.size(), kMostRuns)); }

 private:
  Use use_;
  std::vector<std::unique_ptr<Run>> runs_;
  std::vector<const Run*> past_;
};

}  // namespace sea::predictor
