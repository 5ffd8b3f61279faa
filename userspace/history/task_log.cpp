#include "history/task_log.h"

#include <fstream>
#include <nlohmann/json.hpp>

#include "policies/predictor/script.h"
#include "support/files.h"
#include "support/units.h"

namespace sea::history {
namespace {

using Json = nlohmann::ordered_json;
using predictor::kUnknown;

constexpr size_t kLongestTaskLine = 4 << 20;
constexpr int kDeepestTaskLine = 32;
constexpr double kMicroseconds = 1e6;

// Throws Refusal, with the cause alone.
LoggedTask read_task(const std::string& line) {
  const auto refuse_depth = [](int depth, Json::parse_event_t, Json&) {
    if (depth > kDeepestTaskLine) throw Refusal{"it nests more than " + std::to_string(kDeepestTaskLine) + " deep"};
    return true;
  };
  const Json task = Json::parse(line, refuse_depth, false);
  if (!task.is_object())
    throw Refusal{line.starts_with("\x1f\x8b") ? "it is compressed (pipe it through zcat into --replay -)"
                                               : "it is not a JSON object"};
  if (!task.contains("script") || !task["script"].is_string()) throw Refusal{"it has no \"script\" that is a string"};
  const auto amount = [&](const std::string& key, bool is_required, double scale = 1) -> int64_t {
    if (task.contains(key) ? task[key].is_null() : !is_required) return kUnknown;
    const double value = task.contains(key) && task[key].is_number() ? task[key].get<double>() * scale : -1;
    if (value < 0 || value > 0x1p60) throw Refusal{"its \"" + key + "\" is not a number from 0 to 2^60"};
    return std::llround(value);
  };
  const auto or_zero = [&](const std::string& key) { return std::max<int64_t>(amount(key, false), 0); };
  const auto text = [&](const char* key) {
    return task.contains(key) && task[key].is_string() ? task[key].get<std::string>() : "";
  };
  predictor::Run run{predictor::task_for(text("script"), predictor::nearest_neighbours())};
  if (!text("program").empty()) run.task.program = predictor::fingerprint(text("program"));
  run.task.input_bytes = or_zero("input_bytes");
  run.task.requested_memory = or_zero("requested_memory_bytes");
  run.task.requested_cpus = or_zero("requested_cpus");
  run.task.requested_seconds = or_zero("requested_seconds");
  run.peak_memory = amount("peak_memory_bytes", true);
  run.footprint = amount("footprint_bytes", true);
  run.peak_gpu_memory = amount("peak_gpu_memory_bytes", false);
  run.microseconds = amount("seconds", false, kMicroseconds);
  return {run, text("script"), text("workflow")};
}

// Stops one byte past the limit, so that an endless line is refused at once.
bool read_task_line(std::istream& in, std::string& line) {
  line.clear();
  for (char c = 0; line.size() <= kLongestTaskLine && in.get(c) && c != '\n';) line += c;
  return in.good() || !line.empty();
}

}  // namespace

void read_task_log(const std::string& path, FunctionRef<void(LoggedTask)> take) {
  std::ifstream file{path == "-" ? "/dev/stdin" : path};
  std::string line;
  for (size_t number = 1; read_task_line(file, line); ++number) {
    LoggedTask task;
    try {
      if (line.size() > kLongestTaskLine) throw Refusal{"it is longer than " + format_size(kLongestTaskLine)};
      if (predictor::words_of(line).empty()) continue;
      task = read_task(line);
    } catch (const Refusal& cause) {
      throw Refusal{
          printable(path) + ":" + std::to_string(number) + ": " + cause.what() +
          R"(; write one task a line, as in {"script": "sort a", "input_bytes": 9, "peak_memory_bytes": 9, "footprint_bytes": 9})"};
    }
    take(std::move(task));
  }
  if (!file.eof()) throw Refusal{IoError{errno, "read", path}.message() + "; name a file of tasks that you can read"};
}

std::string task_log_line(const LoggedTask& task) {
  const predictor::Run& run = task.run;
  const auto if_known = [](int64_t value, int64_t least) { return value >= least ? Json(value) : Json{}; };
  const Json line{
      {"script", task.script},
      {"program", std::to_string(run.task.program)},
      {"workflow", task.workflow},
      {"input_bytes", run.task.input_bytes},
      {"requested_memory_bytes", if_known(run.task.requested_memory, 1)},
      {"requested_cpus", if_known(run.task.requested_cpus, 1)},
      {"requested_seconds", if_known(run.task.requested_seconds, 1)},
      {"peak_memory_bytes", if_known(run.peak_memory, 0)},
      {"peak_gpu_memory_bytes", if_known(run.peak_gpu_memory, 0)},
      {"footprint_bytes", if_known(run.footprint, 0)},
      {"seconds", run.microseconds >= 0 ? Json(static_cast<double>(run.microseconds) / kMicroseconds) : Json{}}};
  return line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::vector<LoggedTask> tasks_with_scripts(const Store& store, const std::vector<Record>& records) {
  std::vector<LoggedTask> tasks;
  for (const Record& record : records) {
    const auto script = record.run.status == 0 ? read_file(store.script_path(record.run.task.identity)) : std::nullopt;
    if (script) tasks.push_back({record.run, *script, record.name()});
  }
  return tasks;
}

}  // namespace sea::history
