#include "run/recovery/recovery.h"

#include <unistd.h>

#include <filesystem>

#include "launch/exit_status.h"
#include "run/ending.h"
#include "run/mover_options.h"
#include "run/summary/report.h"
#include "run/tiers/run_directory.h"
#include "support/files.h"
#include "support/log.h"
#include "support/units.h"
#include "view/clients.h"

namespace sea::run {
namespace {

using mover::Mover;

bool has_restarted(const view::Table& table) { return table[table.settings().boot_id] != boot_id(); }

// A run with no table either died before its job started or has lost it.
bool deal_with_tableless(const std::string& directory, int error) {
  const std::string files = std::string{directory}.append(view::kFilesName);
  if (error == -EPROTONOSUPPORT) {
    log::error(printable(directory) + " was left by a newer Sea; recover it with that version");
    return false;
  }
  if ((error == -ENOENT || error == -EPROTO) && list_directory(files).empty()) {
    remove_run({directory});
    return true;
  }
  log::error("the table of " + printable(directory) + " is " + (error == -ENOENT ? "missing" : "unreadable") +
             ", so the names of its files are lost. "
             "Their contents are in " +
             printable(files) + ": take what you need, then remove the directory.");
  return false;
}

// A standby mover leaves a moment after its last request, and a killed mover may take one to die.
bool take_over(view::Table& table) {
  for (const Nanoseconds deadline = sys::now() + 30 * kSecond; sys::now() < deadline;) {
    if (view::become_mover(table)) return true;
  }
  return false;
}

// Another user could have made a directory with the name of one that was cleared away.
bool tiers_are_trustworthy(const view::Table& table) {
  const std::vector<std::string> directories = mover::tier_directories(table);
  return directories[0] == table.directory() &&
         std::all_of(directories.begin(), directories.end(), [](const std::string& directory) {
           std::error_code error;
           return is_private_directory(directory) ||
                  !std::filesystem::exists(std::filesystem::symlink_status(directory, error));
         });
}

bool finish_dead_run(view::Table& table) {
  const RunReport before = RunReport::of(table);
  std::string why_threads;
  Mover mover{table, make_engine(engine_choice(), why_threads), mover::Role::recovery, retry_timeout()};
  if (has_restarted(table)) {
    log::error("this node has restarted since " + printable(table.directory()) +
               " was written, so its files may be incomplete. They are "
               "saved for you to check, and nothing on the base is removed or replaced.");
    mover.distrust_tiers();
  }
  const bool never = false;
  const Verdict verdict = end_run(table, mover, retry_timeout(), never);
  const RunReport after = RunReport::of(table);
  if (verdict != Verdict::saved) log_backlog(after);
  if (verdict == Verdict::stuck) _exit(kNotAllSaved);
  if (verdict != Verdict::saved) return false;
  log::info("recovered " + after.command + " in " + printable(after.bases[0]) + ": flushed " +
            counted(before.backlog_files, "file") + " (" + format_size(after.bytes_flushed - before.bytes_flushed) +
            ") and " + counted(after.names_removed - before.names_removed, "deletion"));
  remove_run(mover::tier_directories(table));
  return !mover.compromised();
}

Task<> wait_until_idle(Mover& mover) {
  for (bool busy = true; busy;) {
    const uint64_t served = mover.requests_served();
    co_await mover.loop().sleep(kSecond);
    busy = !mover.idle() || mover.requests_served() != served;
  }
  co_return {};
}

}  // namespace

FoundRun::FoundRun(const std::string& directory) : lock{lock_run(directory)}, error{table.attach(directory)} {
  // No kernel is left that could say that the holders of its locks are dead.
  if (error == 0 && lock && has_restarted(table)) table.reset_locks();
}

bool recover(const std::string& directory) {
  FoundRun run{directory};
  if (run.lock.get() == -EWOULDBLOCK)
    log::info(printable(directory) + " is still being looked after, and is left alone");
  if (!run.lock) return true;
  if (run.error != 0) return deal_with_tableless(directory, run.error);
  if (!tiers_are_trustworthy(run.table)) {
    log::error(printable(directory) +
               " has been moved, or one of its tiers is no longer yours alone; put it back as it was");
    return false;
  }
  if (!take_over(run.table)) {
    log::error(printable(directory) + " is still in use by its job; run this again when that has ended");
    return false;
  }
  const bool saved = finish_dead_run(run.table);
  view::resign_as_mover(run.table);
  return saved;
}

void mention_dead_runs(const std::vector<std::string>& tiers) {
  for (const std::string& directory : runs_in(tiers)) {
    // A run that has only just made its directory has yet to lock it, and has nothing to lose.
    if (access(std::string{directory}.append(view::kFilesName).c_str(), F_OK) != 0) continue;
    if (lock_run(directory))
      log::warn("an earlier run died, and may have left files that are not on its base. To save them: " +
                recover_command(directory));
  }
}

void stand_by(const std::string& directory) {
  view::Table table;
  if (table.attach(directory) != 0 || !view::become_mover(table)) return;
  {
    std::string why_threads;
    Mover mover{table, make_engine(EngineChoice::automatic, why_threads), mover::Role::standby};
    mover.loop().run(wait_until_idle(mover));
  }
  view::resign_as_mover(table);
}

}  // namespace sea::run
