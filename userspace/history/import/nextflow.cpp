// Nextflow's trace files, with any of its fields, and with or without `trace.raw`.
#include "history/import/rows.h"
#include "policies/predictor/script.h"
#include "support/units.h"

namespace sea::history {
namespace {

// From milliseconds, or from a time such as "1d 2h 3m 4.5s".
std::optional<int64_t> parse_microseconds(const std::string& text) {
  if (const auto milliseconds = parse_count(text)) return *milliseconds * 1000;
  int64_t total = 0;
  for (const std::string_view word : predictor::words_of(text)) {
    const bool is_days = word.ends_with('d');
    const auto duration =
        parse_duration(is_days ? std::string{word.substr(0, word.size() - 1)} + 'h' : std::string{word});
    if (!duration || total > int64_t{1} << 50) return {};
    total += *duration / 1000 * (is_days ? 24 : 1);
  }
  return total;
}

void read_task(const Row& row, Imported& imported) {
  const std::string status = row.text({"status"});
  const bool succeeded = status == "COMPLETED" || status == "CACHED";
  if (!succeeded && status != "FAILED") return void(++imported.unfinished);
  const std::string name = row.text({"process", "name"});
  // A name ends with the task's tag in brackets, and starts with the workflows that it is in.
  const std::string process = name.substr(0, name.find(" ("));
  ImportedJob job{row.text({"hash", "task_id", "name"}), process.substr(process.rfind(':') + 1), row.text({"script"})};
  if (job.name.empty()) throw Refusal{row.place + ": the task has no name; add `name` to trace.fields"};
  predictor::Run& run = job.run;
  run.status = succeeded ? 0 : std::max<int64_t>(parse_count(row.text({"exit"})).value_or(1), 1);
  run.ended_at = row.date({"complete", "start", "submit"}, imported);
  run.microseconds = row.number({"realtime", "duration"}, parse_microseconds, "2m 3s").value_or(predictor::kUnknown);
  // It is 0 for a task that ended before Nextflow's first look.
  if (const int64_t memory = row.number({"peak_rss", "rss"}, parse_bytes, "1.5 GB").value_or(0))
    run.peak_memory = memory;
  run.task.requested_memory = row.number({"memory"}, parse_bytes, "8 GB").value_or(0);
  run.task.requested_cpus = row.number({"cpus"}, parse_count, "4").value_or(0);
  run.task.requested_seconds = row.number({"time"}, parse_microseconds, "2h").value_or(0) / 1'000'000;
  imported.jobs.push_back(std::move(job));
}

}  // namespace

void read_nextflow_traces(const std::vector<Source>& sources, Imported& imported) {
  const TableForm form{{"status"}, {"script", "name", "tag"}, "name a file that `nextflow run -with-trace` wrote"};
  for (const Source& source : sources) {
    if (!read_rows(source, form, [&](const Row& row) { read_task(row, imported); }))
      throw Refusal{printable(source.name) + " has no header with the field `status`; " + form.cure};
  }
}

}  // namespace sea::history
