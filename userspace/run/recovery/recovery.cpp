#include "run/recovery/recovery.h"

#include <unistd.h>

#include <filesystem>

#include "launch/exit_status.h"
#include "launch/node.h"
#include "run/ending.h"
#include "run/mover_options.h"
#include "run/recovery/rebuild.h"
#include "run/recovery/table_health.h"
#include "run/summary/report.h"
#include "run/tiers/run_directory.h"
#include "support/backoff.h"
#include "support/files.h"
#include "support/log.h"
#include "support/units.h"
#include "view/clients.h"

namespace sea::run {
namespace {

using mover::Mover;

std::string mention_names(std::string_view directory) {
  const std::string names = std::string{directory}.append(kUnplacedNames);
  return access(names.c_str(), F_OK) == 0 ? " What is known of their names is in " + printable(names) + "." : "";
}

bool deal_with_unreadable(const std::string& directory, Unreadable why) {
  if (why == Unreadable::never_began) return remove_run({directory}), true;
  if (why == Unreadable::too_new) {
    log::error(printable(directory) + " was left by a newer Sea; recover it with that version");
  } else {
    write_down_names(directory);
    log::error("the records of " + printable(directory) +
               " are missing or damaged, so Sea cannot tell where its files belong. Their contents are in " +
               printable(std::string{directory}.append(view::kFilesName)) +
               ", and in the directory of the same name in any other tier. Take what you need, then remove the run's "
               "directory in each tier." +
               mention_names(directory));
  }
  return false;
}

// Another user could have made a directory with the name of one that was cleared away.
bool tiers_are_trustworthy(const Manifest& manifest, const std::string& first) {
  return manifest.directories[0] == first &&
         std::ranges::all_of(manifest.directories, [](const std::string& directory) {
           std::error_code error;
           return is_private_directory(directory) ||
                  !std::filesystem::exists(std::filesystem::symlink_status(directory, error));
         });
}

// A job that is still running needs the table that it has. Any other run gets a new one. Says why if it fails.
bool attach_for_recovery(const std::string& directory, StoredRun& stored, bool has_restarted, view::Table& table) {
  const auto use_old_table = [&] {
    return !has_restarted && has_sound_table(directory) && table.attach(directory) == 0;
  };
  std::string user = find_user_of_table(directory);
  if ((!user.empty() || stored.table_knows_more) && use_old_table()) {
    // A journal that is read while the job writes it looks damaged. But an earlier recovery may have found it so.
    stored.is_damaged = table.state().journal_lacks_records && table.state().integrity.has_lost_files();
    return true;
  }
  // Processes that have just been killed take a moment to go.
  for (Backoff backoff{10 * kMillisecond, 200 * kMillisecond, 2 * kSecond}; !user.empty() && backoff.wait();)
    user = find_user_of_table(directory);
  if (!user.empty()) {
    log::error(user + " still uses " + printable(directory) +
               (stored.is_version_1 ? ", which an earlier Sea made; recover it with that version now, or with this one"
                                    : ", whose table is damaged or locked by a stopped process; run this again") +
               " when its job has ended");
    return false;
  }
  // The job may have changed it until a moment ago.
  auto again = read_stored_run(directory);
  if (auto* run = std::get_if<StoredRun>(&again)) stored = std::move(*run);
  stored.is_damaged |= has_restarted;
  const int error = rebuild_table(stored, table);
  if (error == 0 || (!stored.is_damaged && use_old_table())) return true;
  log::error(IoError{-error, "make a new table in", directory}.message() + "; it needs " +
             format_size(static_cast<int64_t>((2 << 20) + 512 * stored.names.size())) +
             " of free room there. Make that, and run this again");
  return false;
}

// A standby mover leaves a moment after its last request, and a killed mover may take one to die.
bool take_over(view::Table& table) {
  for (Backoff backoff{kMillisecond, kMillisecond, 30 * kSecond}; backoff.wait();) {
    if (view::become_mover(table)) return true;
  }
  return false;
}

// Leaves in the run's directories only the files that no record accounts for. False if there are none.
bool keep_unplaced_files(view::Table& table) {
  std::set<std::string> placed;
  std::vector<view::TierFile> flushed;
  {
    view::Transaction tx{table};
    view::walk(tx, {}, [&](view::Ref<view::Entry> entry) {
      const view::Ref<view::Local> ref = tx[entry].local;
      if (!ref) return;
      placed.emplace(view::path_in_tier(table, table.handle(ref), tx[ref].tier, tx[ref].kind).view());
      if (!tx[ref].is_dirty() && !tx[ref].flushes.is_lossy())
        flushed.push_back({table.handle(ref), tx[ref].tier, tx[ref].kind});
    });
  }
  size_t count = 0;
  std::string places;
  std::string directories;
  for (const std::string& directory : view::tier_directories(table)) {
    directories += " " + shell_word(directory);
    const std::string files = std::string{directory}.append(view::kFilesName);
    const size_t here = std::ranges::count_if(list_directory(files), [&](const std::string& name) {
      return !placed.contains(std::string{files}.append("/").append(name));
    });
    count += here;
    if (here > 0) places += (places.empty() ? "" : ", ") + printable(files);
  }
  if (count == 0) return false;
  for (const view::TierFile& file : flushed) view::unlink_from_tier(table, file);
  log::error(counted(count, "file") + " could not be given a name, and may be the only copy. The contents are in " +
             places + ". Take what you need before this node's temporary space is cleared, then remove" + directories +
             "." + mention_names(table.directory()));
  return true;
}

bool finish_dead_run(view::Table& table, bool may_lack_records) {
  const RunReport before = RunReport::of(table);
  const bool was_suspect = table.state().integrity.is_suspect();
  std::string why_threads;
  Mover mover{table, make_engine(engine_choice(), why_threads), mover::Role::recovery, retry_timeout()};
  const bool never = false;
  const Verdict verdict = end_run(table, mover, retry_timeout(), never);
  const RunReport after = RunReport::of(table);
  if (verdict != Verdict::saved) log_backlog(after);
  if (verdict == Verdict::stuck) _exit(kNotAllSaved);
  if (verdict != Verdict::saved) return false;
  log::info("recovered " + after.command + " in " + printable(after.bases[0]) + ": flushed " +
            counted(before.backlog_files, "file") + " (" + format_size(after.bytes_flushed - before.bytes_flushed) +
            ") and " + counted(after.names_removed - before.names_removed, "deletion"));
  if (was_suspect && !may_lack_records)
    log::error(
        "before it died, that run had reported results that may be wrong or incomplete; check them, or run the job "
        "again");
  if (!may_lack_records || !keep_unplaced_files(table)) remove_run(view::tier_directories(table));
  return !mover.compromised();
}

// For a run whose table cannot be used. The counts of what it has done were only there.
RunReport report_from(const StoredRun& stored, const std::string& directory) {
  const Manifest& manifest = stored.manifest;
  RunReport report{directory, manifest.command, manifest.supervisor, manifest.started_at, manifest.bases};
  std::map<uint32_t, int64_t> sizes;
  for (size_t tier = 0; tier < manifest.directories.size(); ++tier) {
    const std::filesystem::path files = std::string{manifest.directories[tier]}.append(view::kFilesName);
    int64_t used = 0;
    for (const auto& [id, name] : files_by_id(files)) {
      struct stat status {};
      sys::stat(AT_FDCWD, (files / name).c_str(), status);
      used += sizes[id] = status.st_blocks * 512;
    }
    report.tiers.push_back({files.parent_path().parent_path(), manifest.budgets[tier], used, used});
  }
  for (const auto& [id, file] : stored.files) {
    report.backlog_files += has_flag(file, journal::File::is_dirty) ? 1 : 0;
    report.backlog_bytes += has_flag(file, journal::File::is_dirty) ? sizes[id] : 0;
  }
  for (const auto& each : stored.names)
    report.backlog_removals += has_flag<journal::Name>(each.second, journal::Name::is_tombstone) ? 1 : 0;
  return report;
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

std::optional<RunStatus> status_of_run(const std::string& directory) {
  const bool is_dead = static_cast<bool>(lock_run(directory));
  const auto stored = read_stored_run(directory);
  const StoredRun* run = std::get_if<StoredRun>(&stored);
  if (is_dead && run == nullptr)
    log::warn(printable(directory) +
              " holds a dead run that is not listed, since its records are damaged or from a newer Sea; see: " +
              recover_command(directory));
  if (run == nullptr) return {};
  if (is_dead && run->is_damaged && find_user_of_table(directory).empty())
    log::warn("the records of " + printable(directory) + " are damaged, so its backlog may be larger than is shown");
  view::Table table;
  const bool is_attached = run->manifest.boot_id == boot_id() && table.attach(directory) == 0;
  const std::string stopped = is_attached ? describe_stopped_lock_holder(table) : "";
  const bool is_sound = is_attached && stopped.empty() && has_sound_table(directory);
  if (!stopped.empty()) log::warn(stopped);
  if ((is_attached || (!is_dead && !run->is_version_1)) && stopped.empty() && !is_sound)
    log::warn("the table of " + printable(directory) + " is damaged or does not answer, so only its backlog is shown");
  const bool is_caching = !is_attached || table.state().phase == view::Phase::caching;
  RunStatus status{is_sound ? RunReport::of(table) : report_from(*run, directory), is_dead      ? "dead"
                                                                                   : is_caching ? "running"
                                                                                                : "flushing"};
  if (is_sound) status.report.add_files(table);
  table.detach();
  return status;
}

bool recover(const std::string& directory) {
  const Fd lock = lock_run(directory);
  if (lock.get() == -EWOULDBLOCK) log::info(printable(directory) + " is still being looked after, and is left alone");
  if (!lock) return true;
  auto stored = read_stored_run(directory);
  if (const Unreadable* why = std::get_if<Unreadable>(&stored)) return deal_with_unreadable(directory, *why);
  StoredRun& run = std::get<StoredRun>(stored);
  if (!tiers_are_trustworthy(run.manifest, directory)) {
    log::error(printable(directory) +
               " has been moved, or one of its tiers is no longer yours alone; put it back as it was");
    return false;
  }
  const bool has_restarted = run.manifest.boot_id != boot_id();
  view::Table table;
  if (!attach_for_recovery(directory, run, has_restarted, table)) return false;
  const bool is_damaged = run.is_damaged;
  run = {};
  if (is_damaged) {
    log::error((has_restarted
                    ? "this node has restarted since " + printable(directory) +
                          " was written, so its files may be incomplete. They are"
                    : "the records of " + printable(directory) + " are damaged. The files that they still name are") +
               " saved for you to check, and nothing that the base had before the run is removed or replaced.");
  }
  const bool is_mover = take_over(table);
  if (!is_mover) log::error(printable(directory) + " is still in use by its job; run this again when that has ended");
  const bool saved = is_mover && finish_dead_run(table, is_damaged);
  if (is_mover) view::resign_as_mover(table);
  table.detach();
  return saved;
}

void mention_dead_runs(const std::vector<std::string>& tiers) {
  std::map<std::string, size_t> by_command;
  for (const std::string& directory : runs_in(tiers)) {
    // A run that has only just made its directory has yet to lock it, and has nothing to lose.
    if (access(std::string{directory}.append(view::kFilesName).c_str(), F_OK) == 0 && lock_run(directory))
      ++by_command[recover_command(directory)];
  }
  for (const auto& [command, runs] : by_command)
    log::warn((runs == 1 ? "an earlier run" : counted(runs, "earlier run")) +
              " died, and may have left files that are not on " + (runs == 1 ? "its" : "their") +
              " base. To save them: " + command);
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
