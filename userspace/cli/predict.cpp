#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "history/history_client.h"
#include "policies/predictor/script.h"
#include "support/log.h"
#include "support/units.h"

namespace sea::cli {
namespace {

using predictor::Prediction;
using predictor::Source;
using predictor::Use;

constexpr size_t kLongestTaskLine = 4 << 20;
constexpr int kDeepestTaskLine = 32;
constexpr int64_t kForSeaItself = 64 << 20;

// As sbatch takes it, rounded up to a figure that a person would write.
std::string slurm_size(int64_t bytes) {
  const int64_t hundreds = (bytes >> 20) / 100 + 1;
  return hundreds < 100 ? std::to_string(hundreds * 100) + "M" : std::to_string((bytes >> 30) + 1) + "G";
}

nlohmann::ordered_json prediction_json(const Prediction& answer) {
  using Json = nlohmann::ordered_json;
  const bool known = answer.source != Source::none;
  return {{"version", 1},
          {"source", name_of(answer.source)},
          {"peak_memory_bytes", answer.peak_memory},
          {"peak_memory_bound_bytes", answer.memory_bound},
          {"footprint_bytes", answer.footprint},
          {"footprint_bound_bytes", answer.footprint_bound},
          {"peak_gpu_memory_bytes", answer.peak_gpu_memory >= 0 ? Json(answer.peak_gpu_memory) : Json{}},
          {"own_runs", answer.own_runs},
          {"similar_runs", answer.similar_runs},
          {"calibrating_runs", answer.calibrating_runs},
          {"slurm_mem", known ? Json(slurm_size(answer.memory_bound + kForSeaItself)) : Json{}},
          {"slurm_tmp", known ? Json(slurm_size(answer.footprint_bound)) : Json{}}};
}

std::string reasons_for(const Prediction& answer) {
  const std::string own = counted(answer.own_runs, "recent run") + " of this very command";
  if (answer.source == Source::history)
    return "From its history: " + own + ". The bound is the largest, and an eighth more.";
  const std::string like = answer.similar_runs > 0 ? counted(answer.similar_runs, "run") + " like it"
                                                   : "runs of other jobs only, so it is rough";
  return (answer.source == Source::model
              ? "From the model, since this command has no recent good run. It went by " + like + ".\n"
              : "From the model and " + own + ", which are too few or too unlike to answer alone.\n") +
         (answer.calibrating_runs > 0
              ? "The bound is set to have covered 96% of the last " + counted(answer.calibrating_runs, "prediction") +
                    "."
              : "The bound is a rule of thumb until the history has 40 predictions to check it by.");
}

void print_prediction(const Prediction& answer) {
  if (answer.source == Source::none) {
    std::cout << "Nothing to go on: the history has no run that succeeded. Run a job with `sea run` first.\n";
    return;
  }
  std::cout << "Peak memory  " << format_size(answer.peak_memory) << ", at most " << format_size(answer.memory_bound)
            << "\nFootprint    " << format_size(answer.footprint) << ", at most " << format_size(answer.footprint_bound)
            << '\n';
  if (answer.peak_gpu_memory > 0)
    std::cout << "GPU memory   " << format_size(answer.peak_gpu_memory) << " in earlier runs\n";
  std::cout << '\n'
            << reasons_for(answer) << "\n\nAsk Slurm for: --mem=" << slurm_size(answer.memory_bound + kForSeaItself)
            << " --tmp=" << slurm_size(answer.footprint_bound) << "\nOr, to keep its files in memory too: --mem="
            << slurm_size((answer.memory_bound + kForSeaItself + answer.footprint_bound) / 7 * 8) << '\n';
}

// Throws Refusal, with the cause alone.
predictor::Run read_task(const std::string& line) {
  using Json = nlohmann::json;
  const auto refuse_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > kDeepestTaskLine) throw Refusal{"it nests more than " + std::to_string(kDeepestTaskLine) + " deep"};
    return true;
  };
  const Json task = Json::parse(line, refuse_depth, false);
  if (!task.is_object())
    throw Refusal{line.starts_with("\x1f\x8b") ? "it is compressed (pipe it through zcat into --replay -)"
                                               : "it is not a JSON object"};
  if (!task.contains("script") || !task["script"].is_string()) throw Refusal{"it has no \"script\" that is a string"};
  const auto size = [&](const std::string& key, bool required) -> int64_t {
    if (!required && (!task.contains(key) || task[key].is_null())) return 0;
    const double value = task.contains(key) && task[key].is_number() ? task[key].get<double>() : -1;
    if (value < 0 || value > 0x1p60) throw Refusal{"its \"" + key + "\" is not a number from 0 to 2^60"};
    return std::llround(value);
  };
  predictor::Run run{predictor::task_for(task["script"].get<std::string>(), predictor::nearest_neighbours())};
  run.task.input_bytes = size("input_bytes", false);
  run.task.requested_memory = size("requested_memory_bytes", false);
  run.task.requested_cpus = size("requested_cpus", false);
  run.peak_memory = size("peak_memory_bytes", true);
  run.footprint = size("footprint_bytes", true);
  return run;
}

// Stops one byte past the limit, so that an endless line is refused at once.
bool read_task_line(std::istream& in, std::string& line) {
  line.clear();
  for (char c = 0; line.size() <= kLongestTaskLine && in.get(c) && c != '\n';) line += c;
  return in.good() || !line.empty();
}

int replay(const std::string& path, Use use) {
  std::ifstream file{path == "-" ? "/dev/stdin" : path};
  std::vector<predictor::Run> past;
  std::string line;
  for (size_t number = 1; read_task_line(file, line); ++number) {
    try {
      if (line.size() > kLongestTaskLine) throw Refusal{"it is longer than " + format_size(kLongestTaskLine)};
      if (predictor::words_of(line).empty()) continue;
      predictor::Run run = read_task(line);
      const Prediction answer = predictor::predict(run.task, past, 0, predictor::nearest_neighbours(), use);
      std::cout << prediction_json(answer).dump() << '\n';
      run.predicted_memory = answer.memory;
      past.push_back(run);
    } catch (const Refusal& cause) {
      throw Refusal{
          printable(path) + ":" + std::to_string(number) + ": " + cause.what() +
          R"(; write one task a line, as in {"script": "sort a", "input_bytes": 9, "peak_memory_bytes": 9, "footprint_bytes": 9})"};
    }
  }
  if (!file.eof())
    throw Refusal{IoError{errno, "--replay", path}.message() + "; name a file of tasks that you can read"};
  return 0;
}

int predict_job(const Words& command, bool json, Use use) {
  const auto store = is_on("history") ? history::Store::of_user() : std::nullopt;
  if (!store) log::warn("there is no history: SEA_HISTORY is off, or neither XDG_STATE_HOME nor HOME is set");
  const history::Store::Contents contents = store ? store->read() : history::Store::Contents{};
  for (const std::string& warning : contents.warnings) log::warn(warning);
  const auto job = history::JobIdentity::of(command, predictor::nearest_neighbours());
  const Prediction answer = history::predict(job.task, contents.records, use);
  if (json) std::cout << prediction_json(answer).dump(2) << '\n';
  if (!json) print_prediction(answer);
  return 0;
}

}  // namespace

void add_predict(Command& sea) {
  Command& command = sea.subcommand("predict", "Predict a job's memory and footprint: sea predict -- COMMAND...");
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
