#include "trace/analysis/findings.h"

#include <algorithm>
#include <map>
#include <optional>

#include "support/path.h"
#include "support/text.h"
#include "support/units.h"
#include "trace/analysis/sums.h"
#include "trace/analysis/wording.h"

namespace sea::trace {
namespace {

using MaybeFinding = std::optional<Finding>;

// Sums a measure over some items, and remembers the one that had most of it.
template <class Item>
struct Tally {
  uint64_t total = 0;
  uint64_t items = 0;
  uint64_t most = 0;
  const Item* worst = nullptr;

  template <class Items, class Measure>
  Tally(const Items& all, const Measure& measure) {
    for (const Item& item : all) {
      const auto amount = static_cast<uint64_t>(measure(item));
      total += amount;
      items += amount > 0 ? 1 : 0;
      if (amount > most) most = amount, worst = &item;
    }
  }
};

// Whether the job already has what `sea run` would give it.
bool is_under_sea(const Analysis& analysis) { return analysis.is_of_run() || analysis.starts_sea; }

// Makes `sea run` the cure for a fault at `path`, if it is one.
Finding with_sea(const Analysis& analysis, const SharedUse& shared, std::string_view path, Finding finding,
                 const std::string& how) {
  if (is_under_sea(analysis) || !analysis.is_shared(path)) return finding;
  finding.cure += " Or use `sea run`, which " + how + ".";
  finding.lines = {run_line(analysis, shared.bases)};
  return finding;
}

std::vector<std::string> thread_limits(const Analysis& analysis, uint64_t threads) {
  std::string line = "export";
  for (const char* name : {"OMP", "MKL", "OPENBLAS"})
    line += std::string{" "} + name + "_NUM_THREADS=" + std::to_string(threads);
  return {line + " ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS=" + std::to_string(threads), job_line(analysis)};
}

std::string describe(const Analysis& analysis, const Process& process) {
  return printable(analysis.programs[process.program].name) + " (process " + std::to_string(process.id) + ")";
}

// A process with all that it started.
struct Worker {
  uint32_t index = 0;
  Nanoseconds work = 0;
  uint64_t programs = 0;  // a fingerprint of the set
};

std::vector<Worker> workers_of(const Analysis& analysis) {
  std::vector<Worker> workers(analysis.processes.size());
  for (auto index = static_cast<uint32_t>(workers.size()); index-- > 0;) {
    const Process& process = analysis.processes[index];
    Worker& worker = workers[index];
    worker.index = index;
    add_time(worker.work, process.user_time + std::max(process.system_time, process.traffic.time));
    worker.programs |= uint64_t{1} << (process.program % 64);
    if (process.parent == kNone) continue;
    add_time(workers[process.parent].work, worker.work);
    workers[process.parent].programs |= worker.programs;
  }
  return workers;
}

// Parallel workers are children of one process that run the same programs at the same time, and not as a pipeline.
MaybeFinding find_skew(const Analysis& analysis, const SharedUse& /*shared*/) {
  std::map<std::pair<uint32_t, uint64_t>, std::vector<Worker>> crews;
  for (const Worker& worker : workers_of(analysis)) {
    const Process& process = analysis.processes[worker.index];
    if (process.parent != kNone && (!process.input_is_pipe || analysis.processes[process.parent].input_is_pipe))
      crews[{process.parent, worker.programs}].push_back(worker);
  }
  MaybeFinding finding;
  Nanoseconds worst_lead = 0;
  for (auto& [key, crew] : crews) {
    std::sort(crew.begin(), crew.end(), [](const Worker& a, const Worker& b) { return a.work > b.work; });
    const Process& busiest = analysis.processes[crew[0].index];
    std::erase_if(crew, [&](const Worker& worker) {
      const Process& process = analysis.processes[worker.index];
      return process.start > busiest.end || process.end < busiest.start;
    });
    // Two copies of the parent's own program are as often a helper and a pipeline's half.
    const bool only_forks = key.second == uint64_t{1} << (analysis.processes[key.first].program % 64);
    if (crew.size() < 2 || (crew.size() == 2 && only_forks && crew[1].work < crew[0].work / 100)) continue;
    Nanoseconds total = 0;
    for (const Worker& worker : crew) add_time(total, worker.work);
    const Nanoseconds lead = crew[0].work - crew[1].work;
    if (crew[0].work < total / 2 || crew[0].work / 3 < crew[1].work || !is_noticeable(analysis, lead) ||
        lead < analysis.duration / 5 || lead <= worst_lead)
      continue;
    worst_lead = lead;
    finding = {"skew",
               "One of " + counted(crew.size(), "parallel worker") + ", " + describe(analysis, busiest) + ", did " +
                   format_duration(crew[0].work) + " of their " + format_duration(total) + " of work; the next did " +
                   format_duration(crew[1].work) + ".",
               "Split the largest input, or hand out smaller pieces from a queue, largest first. Put your inputs and "
               "the command for one of them in place of the capitals.",
               {"ls -dS INPUTS | xargs -d '\\n' -n 1 -P " + std::to_string(std::max(analysis.beginning.cores, 1U)) +
                " COMMAND"}};
  }
  return finding;
}

// Spreads each process's time on and waiting for a core evenly over its life.
MaybeFinding find_oversubscription(const Analysis& analysis, const SharedUse& /*shared*/) {
  std::vector<std::pair<Nanoseconds, double>> changes;
  for (const Process& process : analysis.processes) {
    if (process.end <= process.start) continue;
    const double runnable = static_cast<double>(process.user_time + process.system_time + process.cpu_wait) /
                            static_cast<double>(process.end - process.start);
    changes.emplace_back(process.start, std::min<double>(runnable, process.threads));
    changes.emplace_back(process.end, -changes.back().second);
  }
  std::sort(changes.begin(), changes.end());
  const uint32_t cores = std::max(analysis.beginning.cores, 1U);
  double runnable = 0;
  double weighted = 0;
  Nanoseconds crowded = 0;
  for (size_t index = 0; index + 1 < changes.size(); ++index) {
    runnable += changes[index].second;
    if (runnable <= 1.5 * cores + 1) continue;
    const Nanoseconds length = changes[index + 1].first - changes[index].first;
    crowded += length;
    weighted += runnable * static_cast<double>(length);
  }
  if (!is_noticeable(analysis, crowded) || !is_noticeable(analysis, analysis.cpu_wait)) return {};
  const Tally<Process> waits{analysis.processes, [](const Process& process) { return process.cpu_wait; }};
  const auto average = static_cast<uint64_t>(std::clamp(weighted / static_cast<double>(crowded) + 0.5, 0.0, 1e9));
  const uint64_t threads = std::max<uint64_t>(waits.worst->threads, 1);
  return Finding{"oversubscription",
                 "For " + format_duration(crowded) + ", about " + counted(average, "thread") + " wanted " +
                     counted(cores, "core") + ". They waited " + format_duration(analysis.cpu_wait) + " in all, " +
                     describe(analysis, *waits.worst) + " longest.",
                 "Keep workers times threads (OMP_NUM_THREADS and the like) to " + std::to_string(cores) +
                     ", or ask for more cores.",
                 threads > 1 ? thread_limits(analysis, std::clamp<uint64_t>(
                                                           threads * cores / std::max<uint64_t>(average, 1), 1, cores))
                             : std::vector{"#SBATCH --cpus-per-task=" + std::to_string(average)}};
}

MaybeFinding find_lock_wait(const Analysis& analysis, const SharedUse& /*shared*/) {
  const Tally<File> files{analysis.files, [](const File& file) { return file.lock_wait; }};
  // On a crowded machine, threads wait for a mutex because its holder is waiting for a core.
  const Tally<Process> mutexes{analysis.processes, [](const Process& process) {
                                 return process.mutex_wait - std::min(process.mutex_wait, process.cpu_wait);
                               }};
  Nanoseconds contention = 0;
  for (const Process& process : analysis.processes) add_time(contention, process.file_lock_wait);
  add_time(contention, static_cast<Nanoseconds>(std::min<uint64_t>(mutexes.total, analysis.lock_wait)));
  if (!is_noticeable(analysis, contention)) return {};
  const std::string total = "The job waited " + format_duration(analysis.lock_wait) + " for locks, ";
  if (files.worst != nullptr && files.total >= mutexes.total) {
    return Finding{
        "lock_wait",
        total + format_duration(files.worst->lock_wait) + " of it on " + quoted_path(analysis, files.worst->path) + ".",
        "Hold that lock for less time, or give each worker its own file and merge them afterwards. While the job runs, "
        "this shows who holds it and who waits.",
        {"lslocks --notruncate --output COMMAND,PID,MODE,BLOCKER,PATH | grep -F -- " + pasteable(files.worst->path)}};
  }
  if (mutexes.worst == nullptr) return {};
  return Finding{"lock_wait",
                 total + format_duration(mutexes.worst->mutex_wait) + " of it on mutexes in " +
                     describe(analysis, *mutexes.worst) + ".",
                 "Give that program fewer threads, and run several copies of it instead.",
                 thread_limits(analysis, std::max(mutexes.worst->threads / 2, 1U))};
}

MaybeFinding find_tiny_calls(const Analysis& analysis, const SharedUse& shared) {
  // A small file cannot be read in large pieces.
  const Tally<File> tiny{analysis.files, [](const File& file) {
                           const bool mostly =
                               file.tiny_calls >= 1000 && file.tiny_calls > (file.reads + file.writes) / 2;
                           return file.managed && mostly && file.tiny_calls / 4 > file.opens ? file.tiny_calls : 0;
                         }};
  if (tiny.total < 5000) return {};
  return with_sea(
      analysis, shared, tiny.worst->path,
      {"tiny_io",
       counted(tiny.total, "read or write", "reads and writes") + " moved under " + format_size(kTinyCall) + " each, " +
           with_commas(tiny.most) + " of them on " + quoted_path(analysis, tiny.worst->path) + ".",
       "Buffer them in the program."},
      "keeps what the job writes and reads on the node");
}

MaybeFinding find_failed_lookups(const Analysis& analysis, const SharedUse& shared) {
  const Tally<Directory> in_bases{analysis.directories,
                                  [](const Directory& each) { return each.managed ? each.failed_lookups : 0; }};
  const Tally<Directory> anywhere{analysis.directories, [](const Directory& each) { return each.failed_lookups; }};
  Nanoseconds time = 0;
  for (const Directory& directory : analysis.directories) add_time(time, directory.failed_lookup_time);
  // Most programs look once for each file that they are about to make.
  uint64_t made = 0;
  for (const File& file : analysis.files) made += file.managed && file.created ? file.versions : 0;
  const bool storm_in_bases = in_bases.total >= 2000 && in_bases.total / 5 > made;
  if (!storm_in_bases && !(anywhere.total >= 1000 && anywhere.total / 5 > made && is_noticeable(analysis, time)))
    return {};
  const Tally<Directory>& storm = storm_in_bases ? in_bases : anywhere;
  return with_sea(analysis, shared, storm.worst->path,
                  {"failed_lookups",
                   counted(anywhere.total, "lookup") + " found nothing and took " + format_duration(time) + ", " +
                       with_commas(storm.most) + " of them in " + quoted_path(analysis, storm.worst->path) + ".",
                   "Poll less often, or shorten the search paths.",
                   {"printenv PATH PYTHONPATH LD_LIBRARY_PATH | tr : '\\n'"}},
                  "answers these from one listing of each directory");
}

// `sea policy learn` defers the names that a job gives up, but not a file that stays.
std::vector<std::string> deferring(const Analysis& analysis, const File& file) {
  const auto base = std::ranges::find_if(analysis.beginning.bases,
                                         [&](const std::string& each) { return is_within(file.path, each); });
  if (base == analysis.beginning.bases.end() || !analysis.is_shared(file.path)) return {};
  std::string write = "sea policy learn " + pasteable(analysis.path) + " -o defer.toml";
  if (file.role != Role::temporary) {
    // Any character that a glob or TOML might take for its own is matched by a wildcard.
    std::string glob;
    for (const char c : std::string_view{file.path}.substr(std::min(base->size() + 1, file.path.size()))) {
      const bool is_plain = std::isalnum(static_cast<unsigned char>(c)) != 0 ||
                            std::string_view{"/._- "}.find(c) != std::string_view::npos;
      if (is_plain || !glob.ends_with('*')) glob += is_plain ? c : '*';
    }
    write = R"(printf '%s\n' '[[rule]]' 'glob = ")" + glob + R"("' 'action = "defer"' > defer.toml)";
  }
  return {in_working_directory(analysis, write),
          run_line(analysis, analysis.beginning.bases, {"--policy", "defer.toml"})};
}

MaybeFinding find_unread_files(const Analysis& analysis, const SharedUse& /*shared*/) {
  const Tally<File> unread{analysis.files, [](const File& file) { return file.managed ? file.bytes_never_read : 0; }};
  const bool large = unread.total >= (16 << 20) && unread.total >= analysis.managed.bytes_written / 10;
  // An unseen program may have read them.
  const bool all_seen =
      std::none_of(analysis.programs.begin(), analysis.programs.end(), [](const Program& each) { return each.unseen; });
  if (!all_seen || analysis.lost_events > 0 || (!large && unread.items < 1000)) return {};
  const bool kept = unread.worst->role != Role::temporary;
  const std::vector<std::string> lines =
      analysis.starts_sea ? std::vector<std::string>{} : deferring(analysis, *unread.worst);
  const std::string under_sea = std::string{" Or use `sea run` with a `defer` rule, so that "} +
                                (kept ? "only its last version leaves" : "it never leaves") + " the node.";
  return Finding{"written_never_read",
                 format_size(unread.total) + " was written and then " + (kept ? "replaced" : "deleted") +
                     " unread, in " + counted(unread.items, "file") + "; most in " +
                     quoted_path(analysis, unread.worst->path) + ".",
                 (kept ? "Save it less often." : "Turn that output off.") + (lines.empty() ? "" : under_sea), lines};
}

MaybeFinding find_repeated_reads(const Analysis& analysis, const SharedUse& shared) {
  // Mapping a file again reads nothing by itself.
  const auto bytes_read = [](const File& file) {
    return file.traffic.bytes_read - std::min(file.traffic.bytes_read, file.bytes_mapped);
  };
  const auto times = [&](const File& file) {
    return bytes_read(file) / std::max<uint64_t>(file.distinct_bytes_read(), 1) / file.versions;
  };
  const Tally<File> again{
      analysis.files, [&](const File& file) {
        const bool rewritten = file.traffic.bytes_written > bytes_read(file) / 4;
        return file.managed && !rewritten && times(file) >= 5 ? bytes_read(file) - file.distinct_bytes_read() : 0;
      }};
  if (again.worst == nullptr || (again.total < (32 << 20) && times(*again.worst) < 1000)) return {};
  return with_sea(
      analysis, shared, again.worst->path,
      {"repeated_reads",
       format_size(again.total) + " was read again, in " + counted(again.items, "file") + "; " +
           quoted_path(analysis, again.worst->path) + " was read " + counted(times(*again.worst), "time") + ".",
       "Read it once and keep it in memory."},
      "keeps what the job has read on the node");
}

std::string most_in(const Analysis& analysis, const SharedUse& shared, Nanoseconds (*measure)(const Waits&)) {
  const Directory* worst = shared.busiest(measure);
  return worst != nullptr ? ", most in " + quoted_path(analysis, worst->path) + "." : ".";
}

MaybeFinding find_slow_writes(const Analysis& analysis, const SharedUse& shared) {
  const Nanoseconds time = shared.waits.own_files;
  if (is_under_sea(analysis) || !is_noticeable(analysis, shared.of_length(time))) return {};
  Finding finding{"slow_writes",
                  "Calls on files that the job itself wrote took " + format_duration(time) + " on shared storage" +
                      most_in(analysis, shared, [](const Waits& waits) { return waits.own_files; }),
                  "Use `sea run`, which keeps them on the node and copies those that stay in the background.",
                  {run_line(analysis, shared.bases)}};
  if (analysis.verdict.kind == "no_gain") {
    finding.cure =
        "Sea must still copy what the job keeps. Compress it, or give what you do not need a `scratch` rule. This "
        "suggests such rules, in comments.";
    finding.lines = {"sea policy learn " + pasteable(analysis.path)};
  }
  if (shared.slowest_directory > time / 2)
    finding.cure +=
        " Spread the files over several directories too, since a server makes those of one directory one at a time.";
  return finding;
}

MaybeFinding find_slow_reads(const Analysis& analysis, const SharedUse& shared) {
  const Waits& waits = shared.waits;
  const Nanoseconds time = waits.small_reads + waits.large_reads;
  if (analysis.starts_sea || !is_noticeable(analysis, shared.of_length(time))) return {};
  const bool is_software = waits.software > time / 3;
  const char* first_run =
      analysis.is_of_run()                    ? ""
      : waits.large_reads > waits.small_reads ? "Sea must fetch large files once too, so a first run gains little. "
      : is_software ? "`sea run` fetches modules ahead with no option, and all of them at once from the second run. "
                    : "`sea run` keeps what the job has read, and fetches ahead what it can guess. ";
  return Finding{is_software ? "slow_start" : "slow_reads",
                 std::string{is_software ? "Finding and loading software took " : "Finding and reading inputs took "} +
                     format_duration(time) + " on shared storage" +
                     most_in(analysis, shared, [](const Waits& each) { return each.small_reads + each.large_reads; }),
                 std::string{first_run} +
                     "With `--cache`, later runs on the same node read them from its disk. In place of /var/tmp, name "
                     "any local directory that outlives the job.",
                 {run_line(analysis, shared.bases, {"--cache", "/var/tmp"})}};
}

MaybeFinding find_slow_updates(const Analysis& analysis, const SharedUse& shared) {
  const Directory* worst = shared.busiest([](const Waits& waits) { return waits.in_place; });
  // What is little of the job now may be most of what Sea leaves of it.
  const std::optional<Verdict::Estimate>& estimate = analysis.verdict.with_sea;
  const Nanoseconds length = estimate ? estimate->most : analysis.duration;
  if (analysis.starts_sea || worst == nullptr || !is_noticeable_in(length, shared.of_length(shared.waits.in_place)))
    return {};
  return Finding{"slow_updates",
                 "Changing files that were there before took " + format_duration(shared.waits.in_place) +
                     " on shared storage, most in " + quoted_path(analysis, worst->path) + ".",
                 "Sea leaves such changes there, so that other jobs see them and their locks. If no other job changes "
                 "or locks anything in that directory meanwhile, `--stable` makes them local.",
                 {run_line(analysis, shared.bases, {"--stable", worst->path})}};
}

MaybeFinding find_other_mounts(const Analysis& analysis, const SharedUse& shared) {
  if (analysis.starts_sea || shared.added.empty()) return {};
  std::string names;
  for (const std::string& directory : shared.added)
    names += (names.empty() ? "" : " and ") + quoted_path(analysis, directory);
  return Finding{"outside_dir",
                 "Calls on shared storage outside the traced directories took " + format_duration(shared.added_time) +
                     ", in " + names + ".",
                 "Name that with `--dir`. Without it, Sea speeds up only the software that it finds there, such as a "
                 "conda environment or a directory in PYTHONPATH.",
                 {run_line(analysis, shared.bases)}};
}

}  // namespace

std::vector<Finding> find_problems(const Analysis& analysis, const SharedUse& shared) {
  std::vector<Finding> findings;
  for (const auto find :
       {find_slow_writes, find_slow_reads, find_slow_updates, find_other_mounts, find_skew, find_oversubscription,
        find_lock_wait, find_tiny_calls, find_failed_lookups, find_unread_files, find_repeated_reads}) {
    if (MaybeFinding finding = find(analysis, shared)) findings.push_back(std::move(*finding));
  }
  return findings;
}

std::string describe_audit(const Analysis& analysis, size_t most_named) {
  if (!analysis.is_audited()) return {};
  const std::vector<Bypass>& bypasses = analysis.bypasses;
  if (bypasses.empty()) return "No call on the base went around Sea's view.";
  std::string text = "These went around Sea's view, straight to the base:";
  for (size_t index = 0; index < std::min(bypasses.size(), most_named); ++index) {
    const Bypass& bypass = bypasses[index];
    text += (index > 0 ? ", " : " ") + printable(analysis.programs[bypass.program].name) +
            (bypass.changes ? " changed " : " looked at ") + quoted_path(analysis, bypass.path);
  }
  if (bypasses.size() > most_named)
    text += ", and " + with_commas(bypasses.size() - most_named) + " more that --json lists";
  return text +
         ". Sea expects that of the dynamic loader, of libc's own files and of programs that it steps aside for; name "
         "any other program in SEA_STEP_ASIDE.";
}

}  // namespace sea::trace
