#include "history/import/import.h"

#include <map>

#include "history/submission.h"
#include "policies/predictor/cascade.h"
#include "policies/predictor/script.h"

namespace sea::history {
namespace {

IdentifiedJob identify_imported(const ImportedJob& job) {
  if (job.is_batch_job && !job.script.empty())
    return identify_batch_script(job.script, job.name, arguments_of_submitted(job.submit_line), job.directory);
  if (!job.script.empty()) return identify_text(predictor::normalised(job.script), job.name);
  IdentifiedJob named = identify_text(job.name, job.name);
  named.identity.task.sketch = {};
  return named;
}

// So that the gate and the bounds have something to learn from. Each takes as long as a prediction.
void forecast_latest(std::vector<Record>& records) {
  constexpr size_t kMostForecasts = 300;
  const size_t first = records.size() - std::min(records.size(), kMostForecasts);
  predictor::Replay replay;
  for (const Record& record : std::span{records}.first(first)) replay.add(record.run);
  for (Record& record : std::span{records}.subspan(first))
    record.run.forecasts = replay.next(record.run, predictor::nearest_neighbours()).forecasts;
}

void check(const IoError& error) {
  if (error) throw Refusal{error.message() + "; check that directory's room and permissions"};
}

}  // namespace

ImportCounts add_to_history(const Store& store, const std::vector<ImportedJob>& jobs, bool keeps_scripts) {
  std::map<uint64_t, const ImportedJob*> by_id;
  // The id of a job with no date is the same at each import too, and older than all others.
  for (const ImportedJob& job : jobs) {
    const uint64_t key = predictor::fingerprint(job.key + ' ' + job.name);
    by_id[job.run.ended_at > 0
              ? record_id(job.run.ended_at * kSecond + static_cast<Nanoseconds>((key >> 20) % (kSecond / 2)), key)
              : key >> 12] = &job;
  }
  ImportCounts counts;
  for (; by_id.size() > predictor::kMostRuns; ++counts.too_old) by_id.erase(by_id.begin());
  std::map<uint64_t, predictor::Run> known;
  std::set<std::pair<std::string, uint64_t>> run_under_sea;
  for (const Record& record : store.read().records) {
    known[record.id] = record.run;
    if (record.run.footprint != predictor::kUnknown)
      run_under_sea.emplace(text_of(record.batch_job), record.run.task.identity);
  }
  std::vector<Record> records;
  for (const auto& [id, job] : by_id) {
    const IdentifiedJob identified = identify_imported(*job);
    const predictor::Task& task = identified.identity.task;
    const bool has_better_record = job->is_batch_job && run_under_sea.contains({job->key, task.identity});
    ++counts.added;
    counts.known += has_better_record || known.contains(id) ? 1 : 0;
    counts.with_memory += job->run.peak_memory != predictor::kUnknown ? 1 : 0;
    counts.with_scripts += job->script.empty() ? 0 : 1;
    if (keeps_scripts && !job->script.empty()) check(store.keep_script(task.identity, identified.text));
    if (has_better_record) continue;
    Record& record = records.emplace_back(Record{.id = id,
                                                 .family = identified.identity.family,
                                                 .run = job->run,
                                                 .label = identified.identity.label,
                                                 .batch_job = label_of(job->key)});
    // A later import may have fewer columns, or no scripts.
    const auto earlier = known.find(id);
    const predictor::Task& fuller = earlier != known.end() && task.is_only_a_name() ? earlier->second.task : task;
    record.run.task.identity = fuller.identity;
    record.run.task.program = fuller.program;
    record.run.task.sketch = fuller.sketch;
    for (const auto amount :
         {&predictor::Run::peak_memory, &predictor::Run::peak_gpu_memory, &predictor::Run::microseconds}) {
      if (earlier != known.end() && record.run.*amount == predictor::kUnknown)
        record.run.*amount = earlier->second.*amount;
    }
    if (record.run.ended_at == 0) record.run.ended_at = time(nullptr);
  }
  forecast_latest(records);
  if (!records.empty()) check(store.add_all(std::move(records)));
  return counts;
}

}  // namespace sea::history
