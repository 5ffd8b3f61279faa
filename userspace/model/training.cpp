#include "model/training.h"

#include <map>
#include <nlohmann/json.hpp>

#include "policies/predictor/cascade.h"
#include "support/error.h"

namespace sea::model {
namespace {

nlohmann::json request_for(const Split& split, const TrainingOptions& options) {
  nlohmann::json tasks = nlohmann::json::array();
  for (const Tasks* part : {&split.training, &split.validation}) {
    for (const history::LoggedTask& task : *part) {
      const Levels levels = levels_of(task.run);
      nlohmann::json known = nlohmann::json::object();
      for (size_t need = 0; need < levels.size(); ++need) {
        if (const std::optional<double> level = levels[need]) known[kNeedNames[need]] = *level;
      }
      tasks.push_back({{"text", text_for_model(task.script)},
                       {"features", features_of(task.run.task)},
                       {"levels", known},
                       {"validates", part == &split.validation}});
    }
  }
  return {{"tasks", tasks}, {"epochs", options.epochs}, {"tokens", options.tokens}, {"device", options.device}};
}

ForEachNeed<Share> fit_shares(const Split& split, const std::vector<Levels>& by_model) {
  predictor::Replay replay;
  for (const history::LoggedTask& task : split.training) replay.add(task.run);
  ForEachNeed<std::vector<Comparison>> comparisons;
  for (size_t index = 0; index < by_model.size(); ++index) {
    const predictor::Run& run = split.validation[index].run;
    const auto sketch = predictor::nearest_neighbours().guess(run.task, replay.past()).value_or(predictor::Guesses{});
    for (size_t need = 0; need < comparisons.size(); ++need) {
      const std::optional<double> level = by_model[index][need];
      const std::optional<double> truth = levels_of(run)[need];
      if (level && truth)
        comparisons[need].push_back(
            {need == kGpu ? predictor::Guess{} : sketch.of(predictor::kNeeds[need]), *level, *truth});
    }
    replay.add(run);
  }
  ForEachNeed<Share> shares;
  std::ranges::transform(comparisons, shares.begin(), fit_share);
  return shares;
}

void write_trained(const Path& folder, const Trained& trained, const Split& split) {
  nlohmann::json shares;
  for (size_t need = 0; need < kNeedNames.size(); ++need) {
    const Share& share = trained.shares[need];
    shares[kNeedNames[need]] = {{"most", share.most}, {"crossover", share.crossover}, {"doubt", share.doubt}};
  }
  write_stored(folder / "model.json",
               {{"split", trained.split}, {"tokens", trained.tokens}, {"tasks", trained.tasks}, {"shares", shares}});
  std::vector<uint64_t> seen;
  for (const Tasks* part : {&split.training, &split.validation}) {
    for (const history::LoggedTask& task : *part) seen.push_back(fingerprint_of(task.run));
  }
  write_stored(folder / "seen.json", seen);
}

}  // namespace

void fetch(const Directory& directory, const std::string& name) {
  need_inference_program();
  directory.exclusively([&] {
    replace_folder(directory.pretrained(), [&](const Path& folder) {
      run_tool("fetch", name, folder);
      write_stored(folder / "model.json", {{"name", printable(name)}});
      remove_all(directory.trained());
    });
  });
}

std::optional<std::string> fetched_name(const Directory& directory) {
  std::optional<std::string> name;
  if (is_present(directory.pretrained()))
    read_stored(directory.pretrained() / "model.json", [&](auto& stored) { name = std::string{stored.at("name")}; });
  return name;
}

Trained Trained::read(const Path& folder) {
  Trained trained;
  read_stored(folder / "model.json", [&](const nlohmann::json& stored) {
    trained = {stored.at("split"), stored.at("tokens"), stored.at("tasks")};
    for (size_t need = 0; need < kNeedNames.size(); ++need) {
      const nlohmann::json& share = stored.at("shares").at(kNeedNames[need]);
      trained.shares[need] = {share.at("most"), share.at("crossover"), share.at("doubt")};
    }
  });
  return trained;
}

Trained train(const Directory& directory, Tasks tasks, const TrainingOptions& options) {
  const Split split = (options.split == "time" ? split_by_time : split_by_workflow)(std::move(tasks));
  if (!fetched_name(directory)) throw Refusal{"there is no model to train; run `sea model fetch` first"};
  Trained trained{options.split, options.tokens, split.training.size() + split.validation.size()};
  directory.exclusively([&] {
    replace_folder(directory.trained(), [&](const Path& folder) {
      run_tool("train", directory.pretrained(), folder, request_for(split, options).dump());
      trained.shares =
          fit_shares(split, levels_by_model(folder, folder / "adapted.json", options.tokens, split.validation));
      write_trained(folder, trained, split);
    });
  });
  return trained;
}

std::vector<Levels> levels_by_model(const Path& folder, const Path& layer, size_t tokens, const Tasks& tasks) {
  const OutputLayer output{layer};
  std::map<std::string, size_t> numbers;
  std::vector<std::string> texts;
  std::vector<size_t> number_of_task;
  for (const history::LoggedTask& task : tasks) {
    const auto [place, is_new] = numbers.emplace(text_for_model(task.script), texts.size());
    if (is_new) texts.push_back(place->first);
    number_of_task.push_back(place->second);
  }
  const std::vector<Vector> vectors = vectors_of(folder / "weights.gguf", tokens, texts);
  std::vector<Levels> levels(tasks.size());
  for (size_t index = 0; index < tasks.size(); ++index)
    levels[index] = output.apply(vectors[number_of_task[index]], tasks[index].run.task);
  return levels;
}

}  // namespace sea::model
