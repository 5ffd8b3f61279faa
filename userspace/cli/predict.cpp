#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "history/history_client.h"
#include "history/submission.h"
#include "history/task_log.h"
#include "model/prediction.h"
#include "policies/predictor/gate.h"
#include "support/log.h"
#include "support/units.h"

namespace sea::cli {
namespace {

using predictor::Prediction;
using predictor::Source;
using predictor::Use;

constexpr int64_t kForSeaItself = 64 << 20;

// As sbatch takes it, rounded up to a figure that a person would write.
std::string slurm_size(int64_t bytes) {
  const int64_t hundreds = (bytes >> 20) / 100 + 1;
  return hundreds < 100 ? std::to_string(hundreds * 100) + "M" : std::to_string((bytes >> 30) + 1) + "G";
}

// The same for a time, in whole minutes. The job's own start and its final flush take some too.
std::string slurm_time(int64_t microseconds) {
  const int64_t least = microseconds / 60'000'000 + 2;
  const int64_t step = least > 600 ? 60 : least > 20 ? 5 : 1;
  const int64_t minutes = (least + step - 1) / step * step;
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "%ld-%02ld:%02ld:00", minutes / 1440, minutes / 60 % 24, minutes % 60);
  return text.data() + (minutes < 1440 ? 2 : 0);
}

std::string format_time(int64_t microseconds) {
  return format_duration(std::min(microseconds, INT64_MAX / 1000) * 1000);
}

nlohmann::ordered_json prediction_json(const Prediction& answer, bool used_code_model = false) {
  using Json = nlohmann::ordered_json;
  const predictor::Estimate& time = answer.microseconds;
  const auto seconds = [&](int64_t microseconds) {
    return time.is_known ? Json(static_cast<double>(microseconds) / 1e6) : Json{};
  };
  return {{"version", 1},
          {"source", name_of(answer.source)},
          {"peak_memory_bytes", answer.memory.amount},
          {"peak_memory_bound_bytes", answer.memory.bound},
          {"footprint_bytes", answer.footprint.amount},
          {"footprint_bound_bytes", answer.footprint.bound},
          {"peak_gpu_memory_bytes", answer.peak_gpu_memory >= 0 ? Json(answer.peak_gpu_memory) : Json{}},
          {"seconds", seconds(time.amount)},
          {"seconds_bound", seconds(time.bound)},
          {"own_runs", answer.own_runs},
          {"similar_runs", answer.similar_runs},
          {"calibrating_runs", answer.calibrating_runs},
          {"resembles_nothing", answer.resembles_nothing},
          {"input_growth", answer.input_growth},
          {"code_model", used_code_model},
          {"slurm_mem", answer.memory.is_known ? Json(slurm_size(answer.memory.bound + kForSeaItself)) : Json{}},
          {"slurm_tmp", answer.footprint.is_known ? Json(slurm_size(answer.footprint.bound)) : Json{}},
          {"slurm_time", time.is_known ? Json(slurm_time(time.bound)) : Json{}}};
}

std::string reasons_for(const Prediction& answer, bool used_code_model) {
  const std::string own =
      counted(answer.own_runs, "recent run") +
      (answer.is_known_by_name ? " of jobs with this name, whatever their scripts" : " of this very command");
  if (answer.source == Source::history)
    return "From its history: " + own + ". A bound is the largest, and an eighth more, or half more for the time.";
  const std::string like = answer.similar_runs > 0 ? counted(answer.similar_runs, "run") + " like it"
                           : used_code_model       ? "the script alone, so it is rough"
                                                   : "runs that are not much like it, so it is rough";
  return (answer.source == Source::model
              ? "From the model, since this command has no recent good run. It went by " + like + ".\n"
              : "From the model and " + own + ", which are too few or too unlike to answer alone.\n") +
         (used_code_model ? "The code model read the script, and had a say.\n" : "") +
         (answer.calibrating_runs > 0
              ? "The bound is set to have covered all but one in " + std::to_string(predictor::kRunsForEachMiss) +
                    " of the last " + counted(answer.calibrating_runs, "prediction") + "."
              : "The bound is a rule of thumb until the history has 40 predictions to check it by.");
}

void print_cautions(const Prediction& answer) {
  if (answer.input_growth > 1)
    std::cout << "Its input is " << std::llround(answer.input_growth)
              << " times the largest that it has had, so it may need far more than the estimates. The bounds allow for "
                 "that, and a trial on a larger sample would narrow them.\n";
  if (answer.has_just_failed) std::cout << "Its last run failed, perhaps for lack of memory or time.\n";
}

void print_request(const Prediction& answer, const predictor::Task& task) {
  const auto remark = [](int64_t asked, const predictor::Estimate& needed) {
    return !needed.is_known        ? ""
           : asked < needed.amount ? " (probably too little)"
           : asked < needed.bound  ? " (tight)"
                                   : "";
  };
  const int64_t time = task.requested_seconds * 1'000'000;
  if (task.requested_memory > 0)
    std::cout << "Memory asked for now: " << format_size(task.requested_memory)
              << remark(task.requested_memory, answer.memory) << '\n';
  if (time > 0) std::cout << "Time asked for now: " << format_time(time) << remark(time, answer.microseconds) << '\n';
}

void print_prediction(const model::Assisted& assisted, const history::IdentifiedJob& job) {
  const Prediction& answer = assisted.prediction;
  if (answer.source == Source::none) {
    std::cout
        << "No idea: "
        << (!job.missing.empty() ? printable(job.missing) + " does not exist. Check its name and your directory.\n"
            : answer.resembles_nothing
                ? "it resembles no job in the history. Run it once with `sea run`.\n"
                : "the history has no run that succeeded. Run a job with `sea run`, or see `sea history import`.\n");
    return;
  }
  const auto print = [](const char* title, const predictor::Estimate& estimate, auto format) {
    if (estimate.is_known)
      std::cout << title << format(estimate.amount) << ", at most " << format(estimate.bound) << '\n';
  };
  print("Peak memory  ", answer.memory, format_size);
  print("Footprint    ", answer.footprint, format_size);
  print("Time         ", answer.microseconds, format_time);
  if (answer.peak_gpu_memory > 0)
    std::cout << "GPU memory   " << format_size(answer.peak_gpu_memory)
              << (assisted.has_gpu_from_model ? "\n" : " in earlier runs\n");
  std::cout << '\n' << reasons_for(answer, assisted.used_model) << '\n';
  print_cautions(answer);
  std::cout << "\nAsk Slurm for:";
  const nlohmann::ordered_json advice = prediction_json(answer);
  for (const std::string option : {"mem", "tmp", "time"}) {
    if (advice["slurm_" + option].is_string())
      std::cout << " --" << option << '=' << advice["slurm_" + option].get<std::string>();
  }
  std::cout << '\n';
  if (answer.memory.is_known && answer.footprint.is_known)
    std::cout << "Or, to keep its files in memory too: --mem="
              << slurm_size((answer.memory.bound + kForSeaItself + answer.footprint.bound) / 7 * 8) << '\n';
  print_request(answer, job.identity.task);
}

int replay(const std::string& path, Use use) {
  predictor::Replay replay{use};
  history::read_task_log(path, [&](const history::LoggedTask& task) {
    std::cout << prediction_json(replay.next(task.run, predictor::nearest_neighbours())).dump() << '\n';
  });
  return 0;
}

int predict_job(const Words& command, bool json, Use use) {
  const auto store = is_on("history") ? history::Store::of_user() : std::nullopt;
  if (!store) log::warn("there is no history: it is turned off, or neither XDG_STATE_HOME nor HOME is set");
  const history::Store::Contents contents = store ? store->read() : history::Store::Contents{};
  for (const std::string& warning : contents.warnings) log::warn(warning);
  history::Submission submission = history::identify_submission(command);
  history::IdentifiedJob& job = submission.job;
  const auto has_run = [&](const history::Record& record) {
    return record.run.task.program == job.identity.task.program;
  };
  if (submission.otherwise && std::ranges::none_of(contents.records, has_run)) job = *submission.otherwise;
  model::Assisted assisted = model::predict(job, contents.records, use);
  Prediction& answer = assisted.prediction;
  // A program that only the compute nodes have may have run all the same.
  if ((!job.missing.empty() && answer.own_runs == 0) || (answer.resembles_nothing && !assisted.used_model))
    answer = {.resembles_nothing = job.missing.empty()};
  if (json) std::cout << prediction_json(answer, assisted.used_model).dump(2) << '\n';
  if (!json) print_prediction(assisted, job);
  if (!json && !job.remark.empty()) std::cout << '\n' << job.remark << '\n';
  return 0;
}

}  // namespace

void add_predict(Command& sea) {
  Command& command = sea.subcommand("predict", "Predict a job's memory, footprint and time: sea predict -- COMMAND...");
  const bool& json = command.flag("--json", "As JSON");
  const std::string& tasks = command.value("--replay", "TASKS.jsonl", "Predict each line from the lines before it");
  const std::string& only = command.value("--only", "history|model", "Use one part of the predictor alone");
  const Words& job = command.job();
  command.reads_settings();
  command.does([&] {
    if (!only.empty() && only != "history" && only != "model")
      throw Refusal{"--only " + shell_word(only) + " is not a part of the predictor; write history or model"};
    if (tasks.empty() == job.empty())
      throw Refusal{"name a command or a task log; write: sea predict -- COMMAND... | --replay TASKS.jsonl"};
    const Use use = only.empty() ? Use::both : only == "model" ? Use::only_model : Use::only_history;
    return tasks.empty() ? predict_job(job, json, use) : replay(tasks, use);
  });
}

}  // namespace sea::cli
