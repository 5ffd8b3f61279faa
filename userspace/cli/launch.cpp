#include <unistd.h>

#include <filesystem>

#include "cli/commands.h"
#include "cli/original_setup.h"
#include "run/job.h"
#include "support/error.h"
#include "support/log.h"
#include "support/path.h"

namespace sea::cli {
namespace {

namespace fs = std::filesystem;

void start_log(const OriginalSetup& setup) {
  const auto level = static_cast<log::Level>(setup.settings.log_level);
  // A warning may be all that tells of files that were not saved.
  log::show(std::max(level, log::Level::warning));
  const policy::original::Place& file = setup.settings.log_file;
  if (level == log::Level::none || file.path.empty()) return;
  std::error_code ignored;
  std::string path = fs::weakly_canonical(fs::absolute(file.path, ignored), ignored);
  const std::string& mount = setup.places.mount;
  if (!mount.empty() && is_within(path, mount)) path.replace(0, mount.size(), setup.places.directories[0]);
  if (const int error = log::record(level, path))
    log::warn(file.origin + ": " + IoError{error, "write", file.path}.message() + "; the job runs without it");
}

int launch_command(const Words& words) {
  if (words.empty()) throw Refusal{"no command to run; write: sea_launch.sh COMMAND..."};
  run::leave_enclosing_run();
  const OriginalSetup setup = load_original_setup("");
  start_log(setup);
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + word;
  RunPlaces places = setup.places;
  const RunPlaces configured = RunPlaces::of_settings();
  places.no_history = configured.no_history;
  places.time_limit = configured.time_limit;
  places.cache = configured.cache;
  return run_job(places, setup.lists.policy, {"bash", "-c", "--", line});
}

}  // namespace

void add_launch(Command& sea) {
  Command& command = sea.subcommand("launch", "");
  const Words& words = command.job();
  command.starts_job();
  command.reads_settings();
  command.does([&] { return launch_command(words); });
}

}  // namespace sea::cli
