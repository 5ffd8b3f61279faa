// The code model's part in one `sea predict`. Whatever is wrong with it costs a warning, and the sketch answers alone.
#pragma once

#include "model/blend.h"
#include "policies/predictor/cascade.h"

namespace sea::model {

struct Assisted {
  predictor::Prediction prediction;
  bool used_model = false;
  bool has_gpu_from_model = false;
};

// Gives `predict` a model that adds the code model to the sketch, for the needs where that won its evaluation.
// Nothing is read or started unless `predict` asks that model, which it does not if the history is reliable.
Assisted predict_assisted(std::string_view script, FunctionRef<predictor::Prediction(const predictor::Model&)> predict);

}  // namespace sea::model
