#include "model/output_layer.h"

#include <nlohmann/json.hpp>
#include <numeric>

#include "support/error.h"

namespace sea::model {

Levels levels_of(const predictor::Run& run) {
  Levels levels;
  for (size_t need = 0; need < levels.size(); ++need) {
    const int64_t amount = need == kGpu ? run.peak_gpu_memory : run.amount(predictor::kNeeds[need]);
    if (amount != predictor::kUnknown) levels[need] = predictor::level_of(amount);
  }
  return levels;
}

Features features_of(const predictor::Task& task) {
  const auto against = [](int64_t amount, double usual) {
    return amount > 0 ? std::log2(static_cast<double>(amount) / usual) / 4 : 0;
  };
  return {1, against(task.input_bytes + 1024, 0x1p24), against(task.requested_memory, 0x1p32),
          against(task.requested_cpus, 1), against(task.requested_seconds, 3600)};
}

OutputLayer::OutputLayer(const Path& path) : path_{path} {
  read_stored(path, [&](const nlohmann::json& layer) {
    for (size_t need = 0; need < rows_.size(); ++need) rows_[need] = layer.value(kNeedNames[need], rows_[need]);
  });
}

Levels OutputLayer::apply(const Vector& vector, const predictor::Task& task) const {
  const Features features = features_of(task);
  Levels levels;
  for (size_t need = 0; need < levels.size(); ++need) {
    const auto& rows = rows_[need];
    if (rows.empty()) continue;
    if (rows.size() != features.size() ||
        std::ranges::any_of(rows, [&](const auto& row) { return row.size() != vector.size() + 1; }))
      throw Refusal{printable(path_.native()) + " does not fit the model's weights; train the model again"};
    double level = 0;
    for (size_t index = 0; index < rows.size(); ++index)
      level +=
          features[index] * std::inner_product(vector.begin(), vector.end(), rows[index].begin(), rows[index].back());
    levels[need] = predictor::level_of(predictor::bytes_at(level));
  }
  return levels;
}

}  // namespace sea::model
