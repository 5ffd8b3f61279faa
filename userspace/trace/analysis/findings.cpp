#include "trace/analysis/findings.h"

#include <algorithm>
#include <map>
#include <optional>

#include "support/path.h"
#include "support/text.h"
#include "support/units.h"
#include "trace/analysis/sums.h"

namespace sea::trace {
namespace {

using MaybeFinding = std::optional<Finding>;

// Less time than this, or than a tenth of the job, is not worth a user's attention.
bool is_noticeable(const Analysis& analysis, Nanoseconds time) {
  return time >= std::max(250 * kMillisecond, analysis.duration / 10);
}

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

std::string quoted_path(const Analysis& analysis, std::string_view path) {
  return '"' + short_path(analysis, path) + '"';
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
MaybeFinding find_skew(const Analysis& analysis) {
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
               "Split the largest input, or hand out smaller pieces from a queue, largest first."};
  }
  return finding;
}

// Spreads each process's time on and waiting for a core evenly over its life.
MaybeFinding find_oversubscription(const Analysis& analysis) {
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
  return Finding{"oversubscription",
                 "For " + format_duration(crowded) + ", about " + counted(average, "thread") + " wanted " +
                     counted(cores, "core") + ". They waited " + format_duration(analysis.cpu_wait) + " in all, " +
                     describe(analysis, *waits.worst) + " longest.",
                 "Keep workers times threads (OMP_NUM_THREADS and the like) to " + std::to_string(cores) +
                     ", or ask for more cores."};
}

MaybeFinding find_lock_wait(const Analysis& analysis) {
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
        "Hold that lock for less time, or give each worker its own file and merge them afterwards."};
  }
  if (mutexes.worst == nullptr) return {};
  return Finding{"lock_wait",
                 total + format_duration(mutexes.worst->mutex_wait) + " of it on mutexes in " +
                     describe(analysis, *mutexes.worst) + ".",
                 "Give that program fewer threads, and run several copies of it instead."};
}

MaybeFinding find_tiny_calls(const Analysis& analysis) {
  // A small file cannot be read in large pieces.
  const Tally<File> tiny{analysis.files, [](const File& file) {
                           const bool mostly =
                               file.tiny_calls >= 1000 && file.tiny_calls > (file.reads + file.writes) / 2;
                           return file.managed && mostly && file.tiny_calls / 4 > file.opens ? file.tiny_calls : 0;
                         }};
  if (tiny.total < 5000) return {};
  return Finding{
      "tiny_io",
      counted(tiny.total, "read or write", "reads and writes") + " moved under " + format_size(kTinyCall) + " each, " +
          with_commas(tiny.most) + " of them on " + quoted_path(analysis, tiny.worst->path) + ".",
      "Buffer them in the program, or use `sea run`, which keeps the files that the job writes on the node."};
}

MaybeFinding find_failed_lookups(const Analysis& analysis) {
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
  return Finding{"failed_lookups",
                 counted(anywhere.total, "lookup") + " found nothing and took " + format_duration(time) + ", " +
                     with_commas(storm.most) + " of them in " + quoted_path(analysis, storm.worst->path) + ".",
                 storm.worst->managed
                     ? "Poll less often or shorten the search path; `sea run` answers these from one listing."
                     : "Shorten PATH, PYTHONPATH or LD_LIBRARY_PATH, or name that directory in `sea run --dir`."};
}

MaybeFinding find_unread_files(const Analysis& analysis) {
  const Tally<File> unread{analysis.files, [](const File& file) { return file.managed ? file.bytes_never_read : 0; }};
  const bool large = unread.total >= (16 << 20) && unread.total >= analysis.managed.bytes_written / 10;
  // An unseen program may have read them.
  const bool all_seen =
      std::none_of(analysis.programs.begin(), analysis.programs.end(), [](const Program& each) { return each.unseen; });
  if (!all_seen || analysis.lost_events > 0 || (!large && unread.items < 1000)) return {};
  const bool kept = unread.worst->role != Role::temporary;
  return Finding{"written_never_read",
                 format_size(unread.total) + " was written and then " + (kept ? "replaced" : "deleted") +
                     " unread, in " + counted(unread.items, "file") + "; most in " +
                     quoted_path(analysis, unread.worst->path) + ".",
                 kept ? "Save it less often, or give it a `defer` rule so that only its last version leaves the node."
                      : "Turn that output off, or give it a `defer` rule so that it never leaves the node."};
}

MaybeFinding find_repeated_reads(const Analysis& analysis) {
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
  return Finding{"repeated_reads",
                 format_size(again.total) + " was read again, in " + counted(again.items, "file") + "; " +
                     quoted_path(analysis, again.worst->path) + " was read " + counted(times(*again.worst), "time") +
                     ".",
                 "Read it once and keep it in memory, or have `sea run` hold it on the node with a `prefetch` rule."};
}

}  // namespace

std::vector<Finding> find_problems(const Analysis& analysis) {
  std::vector<Finding> findings;
  for (const auto find : {find_skew, find_oversubscription, find_lock_wait, find_tiny_calls, find_failed_lookups,
                          find_unread_files, find_repeated_reads}) {
    if (MaybeFinding finding = find(analysis)) findings.push_back(std::move(*finding));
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

std::string short_path(const Analysis& analysis, std::string_view path) {
  const std::string& directory = analysis.beginning.working_directory;
  if (directory.size() <= 1 || !is_within(path, directory)) return printable(path);
  return path.size() == directory.size() ? "." : printable(after(path, directory.size() + 1));
}

}  // namespace sea::trace
