#include <cstdio>
#include <set>

#include "cli/commands.h"
#include "run/recovery/recovery.h"
#include "run/summary/report.h"
#include "run/tiers/run_directory.h"
#include "support/log.h"
#include "support/text.h"
#include "support/units.h"

namespace sea::cli {
namespace {

std::string describe(const run::RunReport& report, const std::string& state) {
  std::string text = state + " (pid " + std::to_string(report.supervisor) + ", started " +
                     format_duration((time(nullptr) - report.started_at) * kSecond) + " ago): " + report.command + '\n';
  for (const std::string& base : report.bases) text += "  base     " + printable(base) + '\n';
  for (const run::RunReport::Tier& tier : report.tiers)
    text +=
        "  tier     " + printable(tier.path) + ": " + format_size(tier.used) + " of " + format_size(tier.budget) + '\n';
  text += "  flushed  " + counted(report.files_flushed, "file") + " (" + format_size(report.bytes_flushed) + ")\n";
  text += "  backlog  " + counted(report.backlog_files, "file") + " (" + format_size(report.backlog_bytes) + "), " +
          counted(report.backlog_removals, "deletion") + '\n';
  if (report.writes_through) text += "  writing through, for a program that Sea cannot see into\n";
  if (report.errors > 0)
    text += "  errors   " + std::to_string(report.errors) + ", the last: " + report.last_error + '\n';
  if (state == "dead") text += "  to save its files: " + run::recover_command(report.directory) + '\n';
  return text;
}

int status_command(const Words& tiers, bool json) {
  std::set<std::string> directories;
  for (const Words& found : {run::served_runs(), run::runs_in(run::usual_tiers()), run::runs_in(existing_tiers(tiers))})
    directories.insert(found.begin(), found.end());
  std::vector<std::pair<run::RunReport, std::string>> runs;
  for (const std::string& directory : directories) {
    if (auto status = run::status_of_run(directory)) runs.emplace_back(std::move(status->report), status->state);
  }
  std::string text = json ? run::status_json(runs) : runs.empty() ? "You have no runs on this node.\n" : "";
  for (size_t index = 0; !json && index < runs.size(); ++index) text += describe(runs[index].first, runs[index].second);
  std::fputs(text.c_str(), stdout);
  return 0;
}

}  // namespace

void add_status(Command& sea) {
  Command& command = sea.subcommand("status", "Show your runs on this node");
  const bool& json = command.flag("--json", "As JSON");
  const Words& tiers = command.repeated("--tier", "DIR", "Also look here for dead runs");
  command.does([&] { return status_command(tiers, json); });
}

}  // namespace sea::cli
