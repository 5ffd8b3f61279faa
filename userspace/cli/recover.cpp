#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "cli/commands.h"
#include "launch/exit_status.h"
#include "run/ending.h"
#include "run/job.h"
#include "run/mover_options.h"
#include "run/recovery/recovery.h"
#include "run/recovery/table_health.h"
#include "run/tiers/run_directory.h"
#include "support/backoff.h"
#include "support/error.h"
#include "support/files.h"
#include "support/log.h"
#include "support/processes.h"

namespace sea::cli {
namespace {

// In a run's directory, with a byte for each time that `--unattended` has begun on it. A run that cannot be saved would
// hold up every later epilog, but one whose recovery was cut short deserves another try.
constexpr size_t kMostTries = 3;
constexpr const char* kTriedName = "/recovery-tried";

std::string manifest_path(const std::string& directory) { return std::string{directory}.append(run::kManifestName); }

run::Manifest manifest_of(const std::string& directory) {
  return run::Manifest::parse(read_file(manifest_path(directory)).value_or("")).value_or(run::Manifest{});
}

bool is_dead_or_dying(pid_t process) {
  constexpr std::string_view kField = "\nShdPnd:";
  const std::string status = read_file(proc_path(process, "/status")).value_or("");
  const size_t at = status.find(kField);
  return at == std::string::npos || !is_running(process) ||
         (std::strtoull(&status[at + kField.size()], nullptr, 16) >> (SIGKILL - 1) & 1) != 0;
}

// Whether both the run's supervisor and its job are gone. Processes that have just been killed take a moment to go.
bool has_ended(const std::string& directory) {
  Backoff backoff{10 * kMillisecond, 200 * kMillisecond, 5 * kSecond};
  const pid_t supervisor = manifest_of(directory).supervisor;
  do {
    const Fd lock = run::lock_run(directory);
    if (lock.get() == -ENOENT) return false;
    if (lock && run::find_user_of_table(directory).empty()) return true;
  } while (is_dead_or_dying(supervisor) && backoff.wait());
  return false;
}

// The epilogs of jobs that were killed together share the work. None ends before all of it is done, since its own job's
// directories are wiped next.
bool recover_unattended(Words runs) {
  std::vector<std::pair<int64_t, std::string>> newest_first;
  for (std::string& directory : runs)
    newest_first.emplace_back(-manifest_of(directory).started_at, std::move(directory));
  std::ranges::sort(newest_first);
  bool all_saved = true;
  for (const int wait : {LOCK_NB, 0}) {
    for (auto& [age, directory] : newest_first) {
      // A run without a manifest is only just starting, and may not have its lock yet.
      if (directory.empty() || access(manifest_path(directory).c_str(), F_OK) != 0) continue;
      // The run's own lock may be a living job's, and a recovery replaces the manifest.
      const Fd turn{sys::open(AT_FDCWD, std::string{directory}.append(view::kFilesName).c_str(), O_RDONLY | O_CLOEXEC)};
      if (!turn || flock(turn.get(), LOCK_EX | wait) != 0) continue;
      const std::string tried = directory + kTriedName;
      if (read_file(tried).value_or("").size() < kMostTries && has_ended(directory)) {
        const Fd mark{sys::open(AT_FDCWD, tried.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600)};
        write_all(mark.get(), ".");
        all_saved &= run::recover(directory);
        write_all(mark.get(), std::string(kMostTries, '.'));
      }
      directory.clear();
    }
  }
  return all_saved;
}

// A mistake in a file, which may not even be the user's own, must not keep their work from being saved.
void drop_if_wrong(const char* name, FunctionRef<void()> use) {
  try {
    use();
  } catch (const Refusal& refusal) {
    log::warn(refusal.what());
    give_setting(name, {});
  }
}

int recover_command(const Words& tiers, bool is_unattended) {
  run::leave_enclosing_run();
  drop_if_wrong("engine", [] { run::engine_choice(); });
  drop_if_wrong("patience", [] { run::retry_timeout(); });
  const Words directories = tiers.empty() ? run::tiers_to_search() : existing_tiers(tiers);
  const Words runs = run::runs_in(directories);
  run::prepare_to_move();
  if (is_unattended) return recover_unattended(runs) ? 0 : kNotAllSaved;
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
  const bool& is_unattended =
      command.flag("--unattended", "For an epilog: leave alone the runs whose jobs go on, and do not retry a failure");
  command.reads_settings(Command::Files::if_sound);
  command.does([&] { return recover_command(tiers, is_unattended); });
}

}  // namespace sea::cli
