#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/history.h"
#include "history/store.h"
#include "history/submission.h"
#include "support/log.h"
#include "support/units.h"

namespace sea::cli {
namespace {

using history::Record;

constexpr size_t kMostShown = 20;

std::string id_of(const Record& record) {
  std::ostringstream text;
  text << std::hex << std::setw(8) << std::setfill('0') << (record.id & 0xffffffff);
  return text.str();
}

nlohmann::ordered_json as_json(const Record& record) {
  const predictor::Run& run = record.run;
  const auto if_known = [](int64_t value, int64_t least) {
    return value >= least ? nlohmann::ordered_json(value) : nlohmann::ordered_json{};
  };
  return {{"id", id_of(record)},
          {"name", printable(record.name())},
          {"batch_job", printable(history::text_of(record.batch_job))},
          {"ended_at", run.ended_at},
          {"job_status", run.status},
          {"job_seconds", static_cast<double>(std::max<int64_t>(run.microseconds, 0)) / 1e6},
          {"requested_memory_bytes", if_known(run.task.requested_memory, 1)},
          {"requested_cpus", if_known(run.task.requested_cpus, 1)},
          {"input_bytes", run.task.input_bytes},
          {"peak_memory_bytes", if_known(run.peak_memory, 0)},
          {"peak_gpu_memory_bytes", if_known(run.peak_gpu_memory, 0)},
          {"footprint_bytes", if_known(run.footprint, 0)},
          {"files_read", record.input_files},
          {"files_read_bytes", record.input_bytes},
          {"files_kept", record.kept_files},
          {"names_given_up", record.passing_names}};
}

void print_row(const std::array<std::string, 7>& cells) {
  std::printf("%-8s  %-16s  %6s  %9s  %9s  %9s  %s\n", cells[0].c_str(), cells[1].c_str(), cells[2].c_str(),
              cells[3].c_str(), cells[4].c_str(), cells[5].c_str(), cells[6].c_str());
}

void print_table(std::span<const Record> records) {
  print_row({"ID", "ENDED", "STATUS", "TIME", "MEMORY", "FOOTPRINT", "JOB"});
  for (const Record& record : records) {
    const predictor::Run& run = record.run;
    const time_t ended = run.ended_at;
    tm local{};
    std::array<char, 32> date{};
    if (localtime_r(&ended, &local) != nullptr) std::strftime(date.data(), date.size(), "%F %R", &local);
    const std::string gpu = run.peak_gpu_memory > 0 ? " (GPU " + format_size(run.peak_gpu_memory) + ")" : "";
    const std::string batch_job =
        record.batch_job[0] == '\0' ? "" : " [" + printable(history::text_of(record.batch_job)) + "]";
    const auto size = [](int64_t bytes) { return bytes >= 0 ? format_size(bytes) : "-"; };
    print_row({id_of(record), date.data(), std::to_string(run.status),
               run.microseconds >= 0 ? format_duration(run.microseconds * 1000) : "-", size(run.peak_memory),
               size(run.footprint), printable(record.name()).append(batch_job).append(gpu)});
  }
}

int list_history(bool all, bool json) {
  const history::Store store = users_history();
  const history::Store::Contents contents = store.read();
  for (const std::string& warning : contents.warnings) log::warn(warning);
  const std::span<const Record> records{contents.records};
  if (json) {
    nlohmann::ordered_json runs = nlohmann::ordered_json::array();
    for (const Record& record : records) runs.push_back(as_json(record));
    std::cout
        << nlohmann::ordered_json{{"version", 1}, {"directory", printable(store.directory())}, {"runs", runs}}.dump(2)
        << '\n';
  } else if (records.empty()) {
    std::cout << "No runs in " << printable(store.directory()) << ". Each `sea run` adds one.\n";
  } else {
    print_table(all ? records : records.last(std::min(records.size(), kMostShown)));
    if (!all && records.size() > kMostShown)
      std::cout << "The latest of " << counted(records.size(), "run") << "; --all shows them all.\n";
  }
  return 0;
}

int forget_history(bool all, const Words& ids, const Words& command) {
  if ((all ? 1 : 0) + (ids.empty() ? 0 : 1) + (command.empty() ? 0 : 1) != 1)
    throw Refusal{"say what to forget; write: sea history forget ID... | --all | -- COMMAND..."};
  const history::Store store = users_history();
  const std::vector<Record> records = store.read().records;
  for (const std::string& id : ids) {
    if (std::ranges::count(records, id, id_of) == 0)
      throw Refusal{"no run has the ID " + shell_word(id) + "; `sea history --all` lists them"};
  }
  const uint64_t family = command.empty() ? 0 : history::identify_submission(command).job.identity.family;
  const auto unwanted = [&](const Record& record) {
    return all || (command.empty() ? std::ranges::count(ids, id_of(record)) > 0 : record.family == family);
  };
  size_t count = 0;
  if (const IoError error = store.forget(unwanted, count))
    throw Refusal{error.message() + "; check that directory's room and permissions"};
  std::cout << "Forgot " << counted(count, "run") << ".\n";
  return 0;
}

void add_listing(Command& command) {
  const bool& all = command.flag("--all", "Every run, and not only the latest");
  const bool& json = command.flag("--json", "Every run, as JSON");
  command.does([&] { return list_history(all, json); });
}

}  // namespace

history::Store users_history() {
  if (auto store = history::Store::of_user()) return *store;
  throw Refusal{"there is no place for a history; set XDG_STATE_HOME or HOME to an absolute path"};
}

void add_history(Command& sea) {
  Command& command = sea.subcommand("history", "List, import or forget your past runs");
  command.footer("To keep no history, set SEA_HISTORY=off.");
  add_listing(command);
  add_listing(command.subcommand("list", "List them, which is the default"));
  add_history_import(command);
  add_history_export(command);
  Command& forget = command.subcommand("forget", "Forget runs, and the policies learned from them");
  const bool& all = forget.flag("--all", "Every run");
  const Words& ids = forget.operands("ID... | -- COMMAND...");
  const Words& job = forget.job_after_operands();
  forget.does([&] { return forget_history(all, ids, job); });
}

}  // namespace sea::cli
