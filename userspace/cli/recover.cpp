#include <filesystem>

#include "cli/commands.h"
#include "launch/exit_status.h"
#include "run/ending.h"
#include "run/job.h"
#include "run/recovery/recovery.h"
#include "run/tiers/run_directory.h"
#include "support/error.h"
#include "support/log.h"

namespace sea::cli {
namespace {

int recover_command(const Words& tiers) {
  run::leave_enclosing_run();
  const Words directories = tiers.empty() ? run::tiers_to_search() : existing_tiers(tiers);
  const Words runs = run::runs_in(directories);
  run::prepare_to_move();
  bool all_saved = true;
  for (const std::string& directory : runs) all_saved &= run::recover(directory);
  std::string places;
  for (const std::string& directory : directories) places += (places.empty() ? "" : ", ") + printable(directory);
  if (runs.empty()) log::info("nothing to recover in " + places);
  return all_saved ? 0 : kNotAllSaved;
}

}  // namespace

Words existing_tiers(const Words& tiers) {
  Words directories;
  for (const std::string& tier : tiers) {
    std::error_code error;
    directories.push_back(std::filesystem::canonical(run::tier_directory(tier), error));
    if (error)
      throw Refusal{"--tier " + shell_word(tier) + ": " + error.message() +
                    "; name the directory that the run used, on the node where it ran"};
  }
  return directories;
}

void add_recover(Command& sea) {
  Command& command = sea.subcommand("recover", "Finish the flush of runs that died");
  const Words& tiers = command.repeated("--tier", "DIR", "Where to look (default: where Sea finds its own tiers)");
  command.reads_settings(Command::Files::if_sound);
  command.does([&] { return recover_command(tiers); });
}

}  // namespace sea::cli
