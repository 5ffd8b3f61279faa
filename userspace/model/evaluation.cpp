#include "model/evaluation.h"

#include <nlohmann/json.hpp>
#include <set>

#include "policies/predictor/cascade.h"
#include "support/error.h"

namespace sea::model {
namespace {

using predictor::Prediction;
using predictor::Run;

// A win needs this many tasks, and a gain of this many powers of two, which is this many standard errors or more.
constexpr size_t kFewestToWin = 10;
constexpr double kLeastGain = 0.01;
constexpr double kStandardErrors = 2;
// A predictor without an answer is given the median of this many of the latest runs.
constexpr size_t kLatestRuns = 10;

using Errors = decltype(Score::errors);

Score score_of(const std::vector<Errors>& tasks) {
  Score score{tasks.size()};
  const auto count = static_cast<double>(tasks.size());
  for (const Errors& task : tasks) {
    for (size_t column = 0; column < task.size(); ++column) score.errors[column] += task[column] / count;
  }
  if (tasks.size() < kFewestToWin) return score;
  const double gain = score.errors[kCurrent] - score.errors[kFusion];
  double squares = 0;
  for (const Errors& task : tasks) squares += std::pow(task[kCurrent] - task[kFusion] - gain, 2);
  score.won = gain > kLeastGain && gain > kStandardErrors * std::sqrt(squares / (count - 1) / count);
  return score;
}

Levels levels_in(const Prediction& answer) {
  const auto amount = [](const predictor::Estimate& each) { return each.is_known ? each.amount : predictor::kUnknown; };
  return levels_of({.peak_memory = amount(answer.memory),
                    .footprint = amount(answer.footprint),
                    .peak_gpu_memory = answer.peak_gpu_memory,
                    .microseconds = amount(answer.microseconds)});
}

// The cascade with the model and without it, side by side. Each learns its own gate and bounds.
class Contest {
 public:
  explicit Contest(const ForEachNeed<Share>& shares) : shares_{shares} {}

  void add_past(const Run& run) { predict(run, {}); }

  void add_scored(const Run& run, const Levels& frozen, const Levels& adapted) {
    const bool is_known = has_run(run.task, latest());
    const bool is_new_program =
        std::ranges::none_of(latest(), [&](const Run* other) { return other->task.program == run.task.program; });
    ForEachNeed<double> medians{};
    for (size_t need = 0; need < medians.size(); ++need) medians[need] = latest_median(need);
    Answers answers = predict(run, adapted);
    answers.levels[kFrozen] = frozen;
    answers.levels[kAdapted] = adapted;
    for (size_t need = 0; need < kNeedNames.size(); ++need) {
      const std::optional<double> truth = levels_of(run)[need];
      if (!truth || !adapted[need]) continue;
      Errors errors{};
      for (size_t column = 0; column < errors.size(); ++column)
        errors[column] = std::abs(answers.levels[column][need].value_or(medians[need]) - *truth);
      errors_[need][kAll].push_back(errors);
      errors_[need][is_known ? kKnownScripts : kNewScripts].push_back(errors);
      if (is_new_program) errors_[need][kNewPrograms].push_back(errors);
      for (size_t side = 0; need == predictor::kMemory && side < exceeded_.size(); ++side)
        exceeded_[side] += run.peak_memory > answers.bounds[side] ? 1 : 0;
    }
  }

  [[nodiscard]] Evaluation result() const {
    Evaluation evaluation;
    for (size_t need = 0; need < errors_.size(); ++need)
      std::ranges::transform(errors_[need], evaluation.scores[need].begin(), score_of);
    const auto tasks = static_cast<double>(std::max<size_t>(evaluation.scores[predictor::kMemory][kAll].tasks, 1));
    evaluation.exceeded = {exceeded_[0] / tasks, exceeded_[1] / tasks};
    return evaluation;
  }

 private:
  struct Answers {
    std::array<Levels, kPredictorNames.size()> levels;
    std::array<int64_t, 2> bounds{};
  };

  [[nodiscard]] predictor::Past latest() const { return current_.past(); }

  [[nodiscard]] double latest_median(size_t need) const {
    std::vector<double> levels;
    for (size_t index = latest().size(); index-- > 0 && levels.size() < kLatestRuns;) {
      if (const std::optional<double> level = levels_of(*latest()[index])[need]) levels.push_back(*level);
    }
    std::ranges::sort(levels);
    return levels.empty() ? predictor::level_of(0) : levels[levels.size() / 2];
  }

  // Looks only at the run's task, and then adds the run to the past.
  Answers predict(const Run& run, const Levels& adapted) {
    const SketchGuesses guesses = predictor::nearest_neighbours().guess(run.task, latest());
    const Answering sketch{guesses};
    const auto alone = [&](predictor::Use use) {
      return predictor::predict(run.task, latest(), run.ended_at, sketch, use);
    };
    Answers answers;
    answers.levels[kHistory] = levels_in(alone(predictor::Use::only_history));
    answers.levels[kSketch] = levels_in(alone(predictor::Use::only_model));
    const Prediction current = current_.next(run, sketch);
    const Prediction fusion = fusion_.next(run, Answering{blend(guesses, adapted, shares_)});
    answers.bounds = {current.memory.bound, fusion.memory.bound};
    answers.levels[kCurrent] = levels_in(current);
    answers.levels[kFusion] = levels_in(fusion);
    if (fusion.source != predictor::Source::history && fusion.peak_gpu_memory == predictor::kUnknown)
      answers.levels[kFusion][kGpu] = adapted[kGpu];
    return answers;
  }

  ForEachNeed<Share> shares_;
  predictor::Replay current_;
  predictor::Replay fusion_;
  ForEachNeed<std::array<std::vector<Errors>, kGroupNames.size()>> errors_;
  std::array<double, 2> exceeded_{};
};

Evaluation replay_unseen(const Directory& directory, Tasks tasks) {
  const Path folder = directory.trained();
  const Trained trained = Trained::read(folder);
  std::multiset<uint64_t> seen;
  read_stored(folder / "seen.json", [&](const nlohmann::json& stored) {
    for (const uint64_t task : stored.get<std::vector<uint64_t>>()) seen.insert(task);
  });
  std::vector<Run> past;
  Tasks unseen;
  for (history::LoggedTask& task : tasks) {
    if (task.run.status != 0) continue;
    if (seen.extract(fingerprint_of(task.run))) {
      past.push_back(task.run);
    } else {
      unseen.push_back(std::move(task));
    }
  }
  if (unseen.empty())
    throw Refusal{"there is no task here that the model has not seen; name the whole log that it was trained from"};
  const auto frozen = levels_by_model(directory.pretrained(), folder / "frozen.json", trained.tokens, unseen);
  const auto adapted = levels_by_model(folder, folder / "adapted.json", trained.tokens, unseen);
  Contest contest{trained.shares};
  for (const Run& run : past) contest.add_past(run);
  for (size_t index = 0; index < unseen.size(); ++index)
    contest.add_scored(unseen[index].run, frozen[index], adapted[index]);
  return contest.result();
}

}  // namespace

nlohmann::json Evaluation::json() const {
  nlohmann::json needs = nlohmann::json::object();
  for (size_t need = 0; need < scores.size(); ++need) {
    for (size_t group = 0; group < kGroupNames.size(); ++group) {
      const Score& score = scores[need][group];
      if (score.tasks == 0) continue;
      nlohmann::json& row = needs[kNeedNames[need]][kGroupNames[group]] = {{"tasks", score.tasks}, {"won", score.won}};
      for (size_t column = 0; column < score.errors.size(); ++column)
        row[kPredictorNames[column]] = score.errors[column];
    }
  }
  return {
      {"version", 1}, {"needs", needs}, {"bound_exceeded", {{"without_model", exceeded[0]}, {"fusion", exceeded[1]}}}};
}

std::optional<Evaluation> Evaluation::read(const Directory& directory) {
  if (!is_present(directory.evaluation())) return {};
  Evaluation evaluation;
  read_stored(directory.evaluation(), [&](const nlohmann::json& stored) {
    evaluation.exceeded = {stored.at("bound_exceeded").at("without_model"), stored.at("bound_exceeded").at("fusion")};
    for (size_t need = 0; need < kNeedNames.size(); ++need) {
      const nlohmann::json rows = stored.at("needs").value(kNeedNames[need], nlohmann::json::object());
      for (size_t group = 0; group < kGroupNames.size(); ++group) {
        if (!rows.contains(kGroupNames[group])) continue;
        const nlohmann::json& row = rows.at(kGroupNames[group]);
        Score& score = evaluation.scores[need][group] = {.tasks = row.at("tasks"), .won = row.at("won")};
        for (size_t column = 0; column < score.errors.size(); ++column)
          score.errors[column] = row.at(kPredictorNames[column]);
      }
    }
  });
  return evaluation;
}

Evaluation evaluate(const Directory& directory, Tasks tasks) {
  if (!is_present(directory.trained())) throw Refusal{"there is no model to evaluate; run `sea model train` first"};
  Evaluation evaluation;
  directory.exclusively([&] {
    evaluation = replay_unseen(directory, std::move(tasks));
    write_stored(directory.evaluation(), evaluation.json());
  });
  return evaluation;
}

}  // namespace sea::model
