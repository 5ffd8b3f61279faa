#include "trace/analysis/verdict.h"

#include <algorithm>

#include "support/path.h"
#include "support/text.h"
#include "support/units.h"
#include "trace/analysis/wording.h"

namespace sea::trace {
namespace {

// No run is shorter than its computing, on all the cores or in one process.
Nanoseconds least_length(const Analysis& analysis) {
  const uint32_t cores = std::max(analysis.beginning.cores, 1U);
  Nanoseconds least = analysis.user_time / cores;
  for (const Process& process : analysis.processes)
    least = std::max(least, process.user_time / std::clamp(process.threads, 1U, cores));
  return std::min(least, analysis.duration);
}

// At best Sea guesses nearly every input, and the flush overlaps with the job. At worst it guesses few, and the whole
// flush follows the job.
Verdict::Estimate estimate(const Analysis& analysis, const SharedUse& shared) {
  constexpr Nanoseconds kPerRun = 10 * kMillisecond;
  constexpr Nanoseconds kPerProcess = 400'000;
  constexpr Nanoseconds kFlushesAtOnce = 16;
  const Waits& waits = shared.waits;
  const auto length_without = [&](Nanoseconds saved) {
    return std::max(analysis.duration - shared.of_length(saved), least_length(analysis));
  };
  const Nanoseconds local = waits.own_files + waits.repeats;
  const Nanoseconds requests = std::max(waits.small_kept / kFlushesAtOnce, shared.slowest_directory);
  const Nanoseconds flush = shared.of_length(waits.large_kept + requests);
  const Nanoseconds overhead = kPerRun + kPerProcess * std::ssize(analysis.processes);
  // A local call is not free either.
  return {
      overhead + std::max(length_without(local + waits.small_reads / 10 * 9), flush - shared.of_length(requests) / 2),
      overhead + length_without(local / 20 * 19 + waits.small_reads / 4) + flush};
}

std::string range_of(const Verdict::Estimate& estimate) {
  const std::string least = format_duration(estimate.least);
  const std::string most = format_duration(estimate.most);
  return least == most ? most : least + " to " + most;
}

std::string time_spent(const Analysis& analysis, Nanoseconds time) {
  return format_duration(std::min(time, analysis.duration)) + " of its " + format_duration(analysis.duration);
}

// What the trace may have missed of the job's waits. Empty if there is nothing.
std::string gap_in(const Analysis& analysis, const SharedUse& shared) {
  constexpr uint64_t kLargeMapping = 16 << 20;
  if (!analysis.warning.empty()) return "the trace is incomplete";
  if (analysis.lost_events > 0) return "the trace lost " + counted(analysis.lost_events, "event");
  if (std::ranges::any_of(analysis.programs, &Program::unseen))
    return "the trace does not show the files of every program";
  if (shared.bytes_mapped >= kLargeMapping && is_noticeable(analysis, shared.idle))
    return "the trace does not show waits for mapped files, which may explain another " + format_duration(shared.idle);
  return {};
}

Verdict judge_run(const Analysis& analysis, const SharedUse& shared, Nanoseconds waited) {
  if (analysis.starts_sea) {
    const std::vector<std::string>& command = analysis.beginning.command;
    const bool is_sea_run = command.size() > 2 && last_component(command[0]) == "sea" && command[1] == "run";
    std::string line = "sea run --trace with-sea.trace";
    for (size_t index = 2; is_sea_run && index < command.size(); ++index) line += " " + pasteable(command[index]);
    return {"in_run", "This job starts Sea itself, so its trace cannot tell what Sea saves.",
            std::string{"It mixes the job's calls with Sea's own. Have the run trace the job"} +
                (is_sea_run ? ":" : ", by changing its `sea run` to:"),
            is_sea_run ? in_working_directory(analysis, line) : line, waited};
  }
  return {"in_run",
          "This job already ran under Sea, and still spent " + time_spent(analysis, waited) +
              " in calls on the shared storage's files.",
          "Such a trace cannot tell what Sea saved. To compare, trace the job without Sea:",
          trace_line(analysis, shared.bases), waited};
}

Verdict judge_local(const Analysis& analysis, const SharedUse& shared, Nanoseconds waited) {
  const Storage& storage = analysis.beginning.storage.front();
  return {"local",
          "Sea will not help much here: the job's files are already on this node (" + printable(storage.type) + ").",
          "It spent " + time_spent(analysis, shared.of_length(analysis.managed.time)) +
              " in calls on them. If it normally runs on shared storage, trace it there, or get an estimate for a slow "
              "mount:",
          "sea policy simulate " + pasteable(analysis.path), waited};
}

// Why a job that waits for shared storage would still wait under Sea.
std::string obstacle(const SharedUse& shared) {
  const Waits& waits = shared.waits;
  const Nanoseconds kept = waits.large_kept + shared.slowest_directory;
  const Nanoseconds most = std::max({kept, waits.large_reads, waits.in_place, waits.other, waits.small_reads});
  if (most == waits.large_reads) return "reading large files, which Sea must fetch once too";
  if (most == waits.in_place) return "changing files that were there before, which needs --stable";
  if (most == kept) return "writing results, which Sea must still copy there";
  if (most == waits.small_reads) return "reading small files, which gains only if Sea can guess them";
  return "in calls that Sea passes on, such as walking a tree, removing old files or reading parts of large ones";
}

}  // namespace

Verdict judge(const Analysis& analysis, const SharedUse& shared) {
  const Nanoseconds waited = std::min(shared.of_length(shared.waits.total()), analysis.duration);
  if (analysis.is_of_run() || analysis.starts_sea) return judge_run(analysis, shared, waited);

  const std::string gap = gap_in(analysis, shared);
  const std::string spent = "It waited for shared storage for " + time_spent(analysis, waited);
  const std::string run = run_line(analysis, shared.bases);
  const Verdict::Estimate with_sea = estimate(analysis, shared);
  const std::string lengths = "about " + range_of(with_sea) + " instead of " + format_duration(analysis.duration) + ".";
  const std::string doubt = gap.empty() ? "" : " The gain may be larger: " + gap + ".";
  const std::string room = analysis.peak_footprint < (1 << 20) ? ""
                                                               : " The estimate assumes room on the node for " +
                                                                     format_size(analysis.peak_footprint) + ".";
  if (is_noticeable(analysis, analysis.duration - with_sea.most))
    return {
        "helps", "Sea will help: this job should take " + lengths, spent + "." + doubt + room + " Run:", run, waited,
        with_sea};
  // A gain that is small even at best is not worth a try.
  if (is_noticeable(analysis, (analysis.duration - with_sea.least) / 2))
    return {"may_help",
            "Sea may help: this job should take " + lengths,
            spent + ", mostly " + obstacle(shared) + "." + doubt + room + " Try:",
            run,
            waited,
            with_sea};

  const std::vector<std::string>& bases = analysis.beginning.bases;
  const bool has_shared_base =
      std::ranges::any_of(bases, [&](const std::string& base) { return analysis.is_shared(base); });
  const bool uses_local_base = !has_shared_base && !analysis.beginning.storage.empty() && analysis.managed.bytes() > 0;
  if (uses_local_base && !is_noticeable(analysis, waited)) return judge_local(analysis, shared, waited);
  if (!gap.empty() && (has_shared_base || waited > 0))
    return {"unknown", "This trace cannot tell whether Sea will help.",
            spent + ", but " + gap + ". Time the job under Sea:", run, waited};
  if (is_noticeable(analysis, waited))
    return {"no_gain",
            "Without an option, Sea will not help much.",
            spent + ", mostly " + obstacle(shared) +
                ". The findings have any option that would help. Otherwise run it as it is:",
            job_line(analysis),
            waited,
            with_sea};
  // An old trace does not say which of its other paths are shared.
  const bool is_unclear = analysis.beginning.storage.empty() && is_noticeable(analysis, analysis.elsewhere.time);
  if (is_unclear)
    return {
        "unknown", "This trace cannot tell whether Sea will help.",
        "Most of the job's I/O was outside the traced directories. Trace it again, which records what storage that is:",
        trace_line(analysis, bases), waited};
  return {"no_gain",
          waited < kMillisecond / 2
              ? "Sea will not help: this job did not wait for shared storage."
              : "Sea will not help: this job waited for shared storage for only " + time_spent(analysis, waited) + ".",
          "Run it as it is:",
          job_line(analysis),
          waited,
          with_sea};
}

}  // namespace sea::trace
