#include "model/prediction.h"

#include "launch/node.h"
#include "model/evaluation.h"
#include "support/error.h"
#include "support/log.h"

namespace sea::model {
namespace {

struct Advice {
  Levels levels;
  ForEachNeed<Share> shares;
};

Advice advice_for(std::string_view script, const predictor::Task& task, bool has_run) {
  if (variable("SEA_MODEL").empty() && state_directory().empty()) return {};
  const Directory directory = Directory::of_user();
  const Evaluation evaluation = Evaluation::read(directory).value_or(Evaluation{});
  Advice advice;
  std::optional<Levels> levels;
  for (size_t need = 0; need < kNeedNames.size(); ++need) {
    if (!evaluation.uses_model(need, has_run)) continue;
    if (!levels) {
      const Path folder = directory.trained();
      const Trained trained = Trained::read(folder);
      advice.shares = trained.shares;
      levels = levels_by_model(folder, folder / "adapted.json", trained.tokens, {{{task}, std::string{script}}})[0];
    }
    advice.levels[need] = (*levels)[need];
  }
  return advice;
}

}  // namespace

Assisted predict(const history::IdentifiedJob& job, const std::vector<history::Record>& records, predictor::Use use) {
  Advice advice;
  const Answering blended{[&](const predictor::Task& task, predictor::Past past) {
    try {
      if (job.missing.empty()) advice = advice_for(job.text, task, has_run(task, past));
    } catch (const Refusal& cause) {
      log::warn(std::string{"predicting without the code model: "} + cause.what());
    }
    return blend(predictor::nearest_neighbours().guess(task, past), advice.levels, advice.shares);
  }};
  Assisted answer{predictor::predict(job.identity.task, history::runs_of(records), time(nullptr), blended, use)};
  answer.used_model = advice.levels != Levels{};
  if (const auto level = advice.levels[kGpu]; level && answer.prediction.peak_gpu_memory == predictor::kUnknown) {
    // The least level stands for a job that uses no GPU, and the model only comes near it.
    answer.prediction.peak_gpu_memory = *level < predictor::level_of(16 << 20) ? 0 : predictor::bytes_at(*level);
    answer.has_gpu_from_model = true;
  }
  return answer;
}

}  // namespace sea::model
