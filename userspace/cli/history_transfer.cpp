// `sea history import` and `sea history export`.
#include <iostream>

#include "cli/history.h"
#include "cli/output.h"
#include "history/import/import.h"
#include "history/task_log.h"
#include "policies/rules/source_text.h"
#include "support/files.h"
#include "support/log.h"

namespace sea::cli {
namespace {

constexpr size_t kLargestAccounting = 256 << 20;

std::vector<history::Source> read_sources(const Words& paths, const char* option) {
  std::vector<history::Source> sources;
  for (const std::string& path : paths) {
    const std::string text = read_source(path == "-" ? "/dev/stdin" : path, kLargestAccounting, option,
                                         "name a file that you can read, or - for standard input");
    sources.push_back({path, policy::plain_text(text, path)});
  }
  return sources;
}

int import_jobs(const Words& accounting, const Words& traces) {
  if (accounting.empty() && traces.empty())
    throw Refusal{std::string{"name a file to import; write: "} + history::kSacctCommand +
                  " | sea history import --sacct -"};
  const history::Store store = users_history();
  history::Imported imported;
  history::read_sacct(read_sources(accounting, "--sacct"), imported);
  history::read_nextflow_traces(read_sources(traces, "--nextflow"), imported);
  const history::ImportCounts counts = history::add_to_history(store, imported.jobs, is_on("keep-scripts"));
  for (const std::string& warning : imported.warnings) log::warn(warning);
  if (!imported.unread_date.empty())
    log::warn(imported.unread_date +
              " does not look like 2025-01-31T23:59:00, so jobs with such dates count as having ended today. A "
              "spreadsheet or SLURM_TIME_FORMAT may have changed them");
  std::cout << "Imported " << counted(counts.added, "job") << ", " << with_commas(counts.with_memory)
            << " with their memory and " << with_commas(counts.with_scripts) << " with their scripts.\n";
  if (counts.known > 0) std::cout << "The history had " << with_commas(counts.known) << " of them already.\n";
  if (imported.unfinished > 0)
    std::cout << "Left out " << counted(imported.unfinished, "job") << " that had not ended, or never ran.\n";
  if (counts.too_old > 0)
    std::cout << "Left out the oldest " << with_commas(counts.too_old) << ", for which the history has no room.\n";
  return 0;
}

int export_tasks() {
  const history::Store store = users_history();
  const history::Store::Contents contents = store.read();
  for (const std::string& warning : contents.warnings) log::warn(warning);
  const std::vector<history::LoggedTask> tasks = history::tasks_with_scripts(store, contents.records);
  if (tasks.empty())
    log::warn("the history has kept no script; import with --keep-scripts, or turn on the setting keep-scripts");
  write_output({}, {}, [&](std::ostream& out) {
    for (const history::LoggedTask& task : tasks) out << history::task_log_line(task);
  });
  return 0;
}

}  // namespace

void add_history_import(Command& history) {
  Command& command = history.subcommand("import", "Add past jobs from Slurm's accounting or Nextflow's trace files");
  const Words& accounting =
      command.repeated("--sacct", "FILE", "What sacct printed: its table, its JSON, or its batch scripts");
  const Words& traces = command.repeated("--nextflow", "FILE", "A trace file of Nextflow's");
  command.setting_flag("--keep-scripts", "keep-scripts", "on", "Store the scripts' text too, for `sea model train`");
  command.footer(std::string{"Example:\n  "} + history::kSacctCommand + " | sea history import --sacct -\n");
  command.does([&] { return import_jobs(accounting, traces); });
}

void add_history_export(Command& history) {
  history.subcommand("export", "Print the runs whose scripts were kept, as for `sea predict --replay`")
      .does(export_tasks);
}

}  // namespace sea::cli
