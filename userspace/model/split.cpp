#include "model/split.h"

#include <map>

#include "policies/predictor/script.h"
#include "support/error.h"

namespace sea::model {
namespace {

constexpr size_t kTrainingPercent = 60;
constexpr size_t kSeenPercent = 75;

void keep_good(Tasks& tasks) {
  std::erase_if(tasks, [](const history::LoggedTask& task) { return task.run.status != 0; });
  if (tasks.size() < kFewestTasks) {
    throw Refusal{"training needs " + counted(kFewestTasks, "task") +
                  " that succeeded and whose scripts are known, not " + std::to_string(tasks.size()) +
                  "; name a longer TASKS.jsonl, or set keep-scripts and run more jobs"};
  }
}

}  // namespace

Split split_by_time(Tasks tasks) {
  keep_good(tasks);
  const auto at = [&](size_t percent) { return tasks.begin() + static_cast<ptrdiff_t>(tasks.size() * percent / 100); };
  return {{at(0), at(kTrainingPercent)}, {at(kTrainingPercent), at(kSeenPercent)}};
}

Split split_by_workflow(Tasks tasks) {
  keep_good(tasks);
  // In the order of their names' fingerprints, which owes nothing to the tasks' figures.
  std::map<uint64_t, size_t> sizes;
  for (const history::LoggedTask& task : tasks) ++sizes[predictor::fingerprint(task.workflow)];
  if (sizes.size() < 3) {
    throw Refusal{"--split workflow needs 3 workflows, not " + std::to_string(sizes.size()) +
                  "; give each task a \"workflow\", or write --split time"};
  }
  // A workflow goes to the part that its middle falls in, so long as no part is left empty.
  std::map<uint64_t, size_t> parts;
  size_t part = 0;
  size_t before = 0;
  for (const auto& [name, size] : sizes) {
    const size_t middle = (before + size / 2) * 100 / tasks.size();
    const bool is_full = middle >= (part == 0 ? kTrainingPercent : kSeenPercent);
    if (before > 0 && part < 2 && (is_full || sizes.size() - parts.size() <= 2 - part)) ++part;
    parts[name] = part;
    before += size;
  }
  Split split;
  for (history::LoggedTask& task : tasks) {
    const size_t chosen = parts[predictor::fingerprint(task.workflow)];
    if (chosen < 2) (chosen == 0 ? split.training : split.validation).push_back(std::move(task));
  }
  return split;
}

uint64_t fingerprint_of(const predictor::Run& run) {
  std::string figures;
  for (const int64_t figure : {run.task.input_bytes, run.peak_memory, run.footprint, run.microseconds})
    figures += std::to_string(figure) + ' ';
  return predictor::fingerprint(figures, run.task.identity);
}

}  // namespace sea::model
