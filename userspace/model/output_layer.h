// Turns a script's vector and a job's request into its needs. tools/model/output_layer.py fits it.
#pragma once

#include "model/programs.h"
#include "policies/predictor/model.h"

namespace sea::model {

// The predictor's needs, and one more.
inline constexpr size_t kGpu = predictor::kNeeds.size();
inline constexpr std::array<const char*, kGpu + 1> kNeedNames{"memory", "footprint", "time", "gpu_memory"};
template <class Value>
using ForEachNeed = std::array<Value, kNeedNames.size()>;

using Levels = ForEachNeed<std::optional<double>>;
Levels levels_of(const predictor::Run& run);

// Part of the stored format. The first is always 1, and a part of the request that is not known is 0.
using Features = std::array<double, 5>;
Features features_of(const predictor::Task& task);

class OutputLayer {
 public:
  // Both throw Refusal.
  explicit OutputLayer(const Path& path);
  // Nothing for a need that none of the training tasks had measured.
  [[nodiscard]] Levels apply(const Vector& vector, const predictor::Task& task) const;

 private:
  Path path_;
  ForEachNeed<std::vector<std::vector<double>>> rows_;  // for each feature: a weight for each element, and a bias
};

}  // namespace sea::model
