// The code model's part in one `sea predict`. Whatever is wrong with it costs a warning, and the sketch answers alone.
#pragma once

#include "history/job_identity.h"
#include "policies/predictor/cascade.h"

namespace sea::model {

struct Assisted {
  predictor::Prediction prediction;
  bool used_model = false;
  bool has_gpu_from_model = false;
};

// As history::predict, with the code model added to the sketch for the needs where that won its evaluation.
// Nothing of the model is read or started if the job's own history is reliable.
Assisted predict(const history::IdentifiedJob& job, const std::vector<history::Record>& records, predictor::Use use);

}  // namespace sea::model
