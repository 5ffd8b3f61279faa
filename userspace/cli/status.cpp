#include "cli/status.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <set>

#include "cli/commands.h"
#include "cli/status_screen.h"
#include "run/recovery/recovery.h"
#include "run/tiers/run_directory.h"
#include "support/error.h"

namespace sea::cli {
namespace {

using Runs = std::vector<run::RunStatus>;

constexpr const char* kNoRuns = "You have no runs on this node.\n";

Runs runs_at(const std::set<std::string>& directories) {
  Runs runs;
  for (const std::string& directory : directories) {
    if (auto status = run::status_of_run(directory)) runs.push_back(std::move(*status));
  }
  std::ranges::stable_sort(runs, {}, [](const run::RunStatus& each) { return each.report.started_at; });
  return runs;
}

bool is_named(const run::RunReport& report, const std::string& name) {
  constexpr size_t kShortestId = 4;
  const std::string_view id = after(report.directory, report.directory.rfind('-') + 1);
  const bool is_array =
      report.job.size() > name.size() && report.job.starts_with(name) && std::ispunct(report.job[name.size()]) != 0;
  return (name.size() >= kShortestId && id.starts_with(name)) || name == std::to_string(report.supervisor) ||
         name == report.job || is_array || name == report.directory;
}

std::string describe_runs(const Runs& runs, const Runs& earlier = {}, Nanoseconds elapsed = 0) {
  std::string text;
  for (const run::RunStatus& run : runs) {
    const auto same = std::ranges::find(earlier, run.report.directory,
                                        [](const run::RunStatus& each) { return each.report.directory; });
    text += describe_run(run, same != earlier.end() ? &same->report : nullptr, elapsed);
  }
  return text;
}

// Ends with the runs that were named. Otherwise only a signal ends it.
int watch_runs(const std::string& name, const Words& tiers) {
  constexpr int kMostTimeShare = 20;  // a look at a run holds up its job a little
  Runs earlier;
  std::set<std::string> named;
  for (Nanoseconds earlier_at = 0;;) {
    const Nanoseconds now = sys::now();
    Runs runs = named.empty() ? find_runs(name, tiers) : runs_at(named);
    for (const run::RunStatus& run : runs) {
      if (!name.empty()) named.insert(run.report.directory);
    }
    if (runs.empty() && !name.empty()) return std::puts("The run has ended."), 0;
    const std::string text = runs.empty() ? kNoRuns : describe_runs(runs, earlier, now - earlier_at);
    isatty(STDOUT_FILENO) != 0 ? redraw(text) : static_cast<void>(std::puts(text.c_str()));
    const bool are_dead = std::ranges::count(runs, "dead", &run::RunStatus::state) == std::ssize(runs);
    if (std::fflush(stdout) != 0 || (are_dead && !name.empty())) return 0;
    earlier = std::move(runs);
    earlier_at = now;
    sys::sleep(std::max(kSecond, (sys::now() - now) * kMostTimeShare));
  }
}

}  // namespace

Runs find_runs(const std::string& name, const Words& tiers) {
  std::set<std::string> directories;
  for (const Words& found :
       {run::served_runs(), run::runs_in(run::tiers_to_search()), run::runs_in(existing_tiers(tiers))})
    directories.insert(found.begin(), found.end());
  Runs runs = runs_at(directories);
  if (name.empty()) return runs;
  std::string ids;
  for (const run::RunStatus& run : runs) ids += (ids.empty() ? "" : ", ") + run.report.id();
  std::erase_if(runs, [&](const run::RunStatus& each) { return !is_named(each.report, name); });
  if (runs.empty())
    throw Refusal{"none of your runs on this node has the id, the process or the job " + shell_word(name) +
                  (ids.empty() ? "; ask on the node where it runs" : "; their ids are " + ids)};
  return runs;
}

void add_status(Command& sea) {
  Command& command = sea.subcommand("status", "Show your runs on this node, or one of them");
  const bool& watch = command.flag("--watch", "Keep showing them, with their rates");
  const bool& json = command.flag("--json", "As JSON");
  const bool& prometheus = command.flag("--prometheus", "In Prometheus's text format");
  const Words& tiers = command.repeated("--tier", "DIR", "Also look here for dead runs");
  const Words& names = command.operands("[RUN]");
  command.footer("RUN is a run's id, the process id of its `sea run`, or its batch job's id.");
  command.reads_settings(Command::Files::if_sound);
  command.does([&] {
    if (names.size() > 1) throw Refusal{"name one run, or none to see them all; write: sea status [RUN]"};
    if (std::ranges::count(std::array{watch, json, prometheus}, true) > 1)
      throw Refusal{"give only one of --watch, --json and --prometheus"};
    const std::string name = names.empty() ? "" : names[0];
    if (watch) return watch_runs(name, tiers);
    const Runs runs = find_runs(name, tiers);
    const std::string text = json           ? run::status_json(runs)
                             : prometheus   ? run::status_for_prometheus(runs)
                             : runs.empty() ? kNoRuns
                                            : describe_runs(runs);
    std::fputs(text.c_str(), stdout);
    return 0;
  });
}

}  // namespace sea::cli
