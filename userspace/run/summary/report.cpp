#include "run/summary/report.h"

#include <filesystem>
#include <sstream>

#include "run/summary/gain.h"
#include "run/tiers/run_directory.h"
#include "support/log.h"
#include "support/units.h"
#include "table/areas.h"
#include "uring_flusher/pack/packer.h"
#include "uring_flusher/schedule/plan.h"

namespace sea::run {
namespace {

constexpr size_t kSampleSize = 10;

void add_backlog(view::Table& table, RunReport& report) {
  mover::Batch batch = mover::plan(table, {});
  view::Transaction tx{table};
  // An old version on the base is more easily taken for the result than a missing file is.
  std::stable_partition(batch.files.begin(), batch.files.end(), [&](view::Handle<view::Local> file) {
    return table.alive(file) && mover::FlushStatus::of(table, file.ref).replaces;
  });
  report.backlog_files = batch.files.size() + batch.directories.size();
  report.backlog_bytes = batch.bytes;
  report.backlog_removals = batch.removals.size();
  const auto sample = [&](view::Handle<view::Entry> entry, const char* remark) {
    if (table.alive(entry) && report.backlog_sample.size() < kSampleSize)
      report.backlog_sample.push_back(printable(mover::absolute_path(table, entry.ref)) + remark);
  };
  for (const auto local : std::span{batch.files}.first(std::min(batch.files.size(), kSampleSize))) {
    if (table.alive(local)) sample(table.handle(table[local.ref].first_name), "");
  }
  for (const auto directory : mover::directories_to_pack(tx, {})) {
    sample(directory, "/ (to be packed)");
    view::walk(tx, directory, [&](view::Ref<view::Entry> entry) {
      if (!table[entry].local || view::action_of(table, entry) != Action::pack) return;
      ++report.backlog_files;
      report.backlog_bytes += table[table[entry].local].charged;
    });
  }
  for (const auto directory : batch.directories) sample(directory, "/");
  for (const auto tombstone : batch.removals) sample(tombstone, " (to be removed)");
  const auto& last_error = table.header().report.last_error;
  report.last_error.assign(last_error.data(), strnlen(last_error.data(), last_error.size()));
}

void log_reading(const RunReport& report) {
  if (report.copies_opened > report.files_copied_on_use) {
    log::info(
        "served " + counted(report.copies_opened, "open") + " from local copies" +
        (report.software_trees.empty() ? "" : ", also of the software in " + printable(report.software_trees[0])) +
        (report.software_trees.size() > 1 ? " and " + counted(report.software_trees.size() - 1, "other place") : ""));
  }
  if (report.files_from_cache > 0)
    log::info("took " + amount(report.files_from_cache, report.bytes_from_cache) + " from the cache");
  if (report.inputs_from_nodes > 0)
    log::info("took " + amount(report.inputs_from_nodes, report.input_bytes_from_nodes) +
              " of inputs from other nodes");
}

// These leave something other than the job's own files on the base, so the user always hears of them.
void log_alterations(const RunReport& report) {
  const view::SavingsOf<int64_t>& saved = report.savings;
  if (saved.archives_unpacked > 0) log::info("unpacked " + counted(saved.archives_unpacked, "archive"));
  if (saved.archives > 0) {
    log::info("packed " + counted(saved.names_packed, "name") + " into " + counted(saved.archives, "archive") +
              ", saving " + amount(report.files_saved(), std::max<int64_t>(saved.bytes_by_packing, 0)));
  }
  if (saved.files_narrowed + saved.files_not_narrowed > 0) {
    std::ostringstream text;
    text << "narrowed " << counted(saved.files_narrowed, "array") << " to float16";
    if (saved.files_narrowed > 0)
      text << ", saving " << format_size(saved.bytes_by_narrowing) << "; the largest error is "
           << report.largest_error();
    if (saved.files_not_narrowed > 0) text << "; " << counted(saved.files_not_narrowed, "file") << " went unchanged";
    log::info(text.str());
  }
}

void log_savings(const RunReport& report) {
  const view::SavingsOf<int64_t>& saved = report.savings;
  if (saved.files_warmed > 0) {
    log::info("prefetched parts of " + amount(saved.files_warmed, saved.bytes_warmed) + ", saving " +
              format_size(saved.bytes_by_ranges));
  }
  if (saved.bytes_in_holes > 0) log::info("saved " + format_size(saved.bytes_in_holes) + " of holes");
  if (saved.bytes_by_extending > 0)
    log::info("saved " + format_size(saved.bytes_by_extending) + " by sending only what files had gained");
}

void log_figures(const RunReport& report, const Ending& ending) {
  const Foresight& foresight = ending.foresight;
  if (foresight.learned_policy) log::info("used the policy learned from this script's last run");
  if (foresight.memory_budget > 0) {
    log::info("from the history, expected the job to need at most " + format_size(foresight.memory_bound) +
              " of memory (it used " + format_size(report.peak_memory) + "), and so allowed files " +
              format_size(foresight.memory_budget));
  }
  std::string tiers;
  for (const RunReport::Tier& tier : report.tiers) {
    if (tier.peak > 0 || &tier == report.tiers.data())
      tiers += (tiers.empty() ? "" : ", ") + format_size(tier.peak) + " in " + printable(tier.path);
  }
  log::info("wrote " + counted(report.files_created, "file") + " locally (at most " + tiers + ")");
  if (report.files_prefetched > 0) {
    log::info("prefetched " + amount(report.files_prefetched, report.bytes_prefetched) + ", of which the job opened " +
              amount(report.prefetched_files_used, report.prefetched_bytes_used));
  }
  log_reading(report);
  log_savings(report);
  std::string link = "the mover used " + ending.engine;
  if (ending.round_trip > 0) link += "; a request took " + format_duration(ending.round_trip);
  if (ending.bytes_a_second > 0)
    link += "; large files travelled at " + format_size(static_cast<uint64_t>(ending.bytes_a_second)) + "/s";
  log::info(link);
}

}  // namespace

std::string amount(uint64_t files, uint64_t bytes) { return counted(files, "file") + " (" + format_size(bytes) + ")"; }

RunReport RunReport::of(view::Table& table) {
  const view::Settings& settings = table.settings();
  const view::State state = table.read([&] { return table.state(); });
  const view::Report& moved = table.header().report;
  RunReport report{std::string{table.directory()}, std::string{table[settings.command]}, settings.supervisor,
                   settings.started_at};
  for (size_t base = 0; base < settings.base_count; ++base) report.bases.emplace_back(table[settings.bases[base].path]);
  for (size_t tier = 0; tier < settings.tier_count; ++tier) {
    report.tiers.push_back({std::filesystem::path{table[settings.tiers[tier].path]}.parent_path(),
                            table.header().budget[tier], state.used[tier], moved.peak[tier]});
  }
  report.job = table[settings.job];
  report.writes_through = state.passes_through();
  report.is_among_nodes = settings.spans_nodes || settings.company != view::Company::none;
  report.has_direct_rule = settings.has_direct_rule;
  report.has_stable_files = settings.has_stable_rule || settings.stable_directories.size > 0;
  report.has_locked = table.header().last_lock_at != 0;
  report.files_created = state.files_created;
  report.files_flushed = moved.files_flushed;
  report.bytes_flushed = moved.bytes_flushed;
  report.files_never_sent = state.files_never_sent;
  report.bytes_never_sent = state.bytes_never_sent;
  report.files_written_through = state.files_written_through;
  report.files_evicted = moved.files_evicted;
  report.names_removed = moved.names_removed;
  report.files_prefetched = moved.files_prefetched;
  report.bytes_prefetched = moved.bytes_prefetched;
  report.prefetched_files_used = moved.prefetched_files_used;
  report.prefetched_bytes_used = moved.prefetched_bytes_used;
  report.files_copied_on_use = moved.files_copied_on_use;
  report.copies_opened = moved.copies_opened;
  report.requests_made_ahead = moved.requests_made_ahead;
  report.locals_opened = moved.locals_opened;
  report.opened_on_base_to_read = moved.opened_on_base_to_read;
  report.opened_on_base_to_write = moved.opened_on_base_to_write;
  report.renames = state.renames;
  report.waited_for_mover = moved.waited_for_mover;
  report.waited_for_inputs = moved.waited_for_inputs;
  report.waited_for_room = moved.waited_for_room;
  report.files_sent_in_vain = moved.files_sent_in_vain;
  report.bytes_sent_in_vain = moved.bytes_sent_in_vain;
  report.files_from_cache = moved.files_from_cache;
  report.bytes_from_cache = moved.bytes_from_cache;
  report.inputs_from_nodes = moved.inputs_from_nodes;
  report.input_bytes_from_nodes = moved.input_bytes_from_nodes;
  report.bytes_appended = moved.bytes_appended;
  report.bytes_patched = moved.bytes_patched;
  for (const view::Base& tree : view::roots_of(table).subspan(settings.base_count))
    report.software_trees.emplace_back(table[tree.path]);
  for (size_t index = 0; index < settings.other_mount_count; ++index) {
    if (const uint64_t calls = moved.calls_on_other_mounts[index])
      report.other_mounts.emplace_back(table[settings.other_mounts[index]], calls);
  }
  report.errors = moved.errors;
  const view::Savings& saved = moved.savings;
  report.savings = {saved.archives,       saved.archives_unpacked,  saved.names_packed,       saved.bytes_by_packing,
                    saved.files_narrowed, saved.files_not_narrowed, saved.bytes_by_narrowing, saved.largest_error,
                    saved.bytes_in_holes, saved.bytes_by_extending, saved.files_warmed,       saved.bytes_warmed,
                    saved.bytes_by_ranges};
  report.peak_memory = moved.peak_memory;
  report.peak_gpu_memory = moved.peak_gpu_memory_plus_one - 1;
  report.footprint = moved.peak_footprint;
  add_backlog(table, report);
  return report;
}

void RunReport::add_files(view::Table& table) {
  constexpr size_t kOfEachKind = 64;
  struct Candidate {
    view::Handle<view::Local> local;
    int64_t bytes;
    Nanoseconds touched_at;
  };
  std::vector<Candidate> candidates;
  for (const view::Handle<view::Local> file : mover::plan(table, {.scratch_too = true}).files)
    candidates.push_back(table.read([&] {
      return Candidate{file, table[file.ref].charged, table[file.ref].touched_at};
    }));
  const auto after = [&](size_t count) {
    return candidates.begin() + static_cast<ptrdiff_t>(std::min(count, candidates.size()));
  };
  std::ranges::partial_sort(candidates, after(kOfEachKind), std::greater{}, &Candidate::bytes);
  std::ranges::partial_sort(after(kOfEachKind), after(2 * kOfEachKind), candidates.end(), std::greater{},
                            &Candidate::touched_at);
  candidates.erase(after(2 * kOfEachKind), candidates.end());
  for (const Candidate& candidate : candidates) {
    view::TierPath in_tier;
    if (const view::Transaction tx{table}; table.alive(candidate.local)) {
      const view::Local& local = table[candidate.local.ref];
      files.push_back({candidate.local.serial, mover::absolute_path(table, local.first_name), candidate.bytes,
                       stays_local(view::action_of(table, local.first_name))});
      in_tier = view::path_in_tier(table, candidate.local, local.tier, local.kind);
    }
    // The table hears of a file's growth only now and then.
    if (struct stat status{}; sys::stat(AT_FDCWD, in_tier.c_str(), status) == 0)
      files.back().bytes = std::min<int64_t>(status.st_size, status.st_blocks * 512);
  }
}

int64_t RunReport::bytes_saved() const {
  return savings.bytes_by_packing + savings.bytes_by_narrowing + savings.bytes_in_holes + savings.bytes_by_extending +
         savings.bytes_by_ranges;
}

void log_summary(const RunReport& report, const Ending& ending, bool with_figures) {
  const Gain gain = Gain::of(report, ending);
  log::info(gain.verdict);
  log::info(gain.remainder);
  if (!gain.advice.empty()) log::info("to gain more, " + gain.advice);
  log_alterations(report);
  if (with_figures) log_figures(report, ending);
}

void log_backlog(const RunReport& report) {
  const uint64_t total = report.backlog_files + report.backlog_removals;
  std::string message = "not yet on the base: " + amount(report.backlog_files, report.backlog_bytes);
  if (report.backlog_removals > 0) message += " and " + counted(report.backlog_removals, "deletion");
  for (const std::string& path : report.backlog_sample) message += "\n  " + path;
  if (total > report.backlog_sample.size())
    message += "\n  and " + counted(total - report.backlog_sample.size(), "other");

  log::error(
      message + "\nThe local copies are in " + printable(report.directory) +
      ".\nBefore this node's temporary space is cleared, run on this node: " + recover_command(report.directory));
}

}  // namespace sea::run
