#include "trace/analysis/analysis.h"

#include <filesystem>
#include <numeric>

#include "support/text.h"
#include "support/units.h"
#include "trace/analysis/file_tracker.h"
#include "trace/analysis/findings.h"
#include "trace/analysis/run_tracker.h"
#include "trace/analysis/sums.h"
#include "trace/analysis/verdict.h"
#include "trace/format/trace_file.h"

namespace sea::trace {
namespace {

class Analyser {
 public:
  explicit Analyser(Analysis& analysis)
      : analysis_{analysis}, processes_{analysis}, files_{analysis, processes_}, run_{analysis, processes_} {}

  void operator()(Beginning& beginning) { run_.add(beginning), analysis_.beginning = std::move(beginning); }
  void operator()(Variable& variable) { analysis_.variables.push_back(std::move(variable)); }
  void operator()(Lost& lost) { analysis_.lost_events += lost.count; }
  void operator()(Fork& fork) { rebase(fork.time), processes_.add(fork); }
  void operator()(Exec& exec) { rebase(exec.time), processes_.add(exec); }
  void operator()(Exit& exit) { rebase(exit.time), processes_.add(exit); }
  void operator()(Open& open) { rebase(open.time), files_.add(open), run_.add(open); }
  void operator()(Use& use) { rebase(use.first_time), rebase(use.last_time), files_.add(use), run_.add(use); }
  void operator()(Growth& growth) { rebase(growth.time), files_.add(growth); }
  void operator()(PathCall& call) { rebase(call.time), files_.add(call), run_.add(call); }
  void operator()(Ending& ending) {
    rebase(ending.time);
    analysis_.exit_status = ending.exit_status;
  }

  void finish() {
    files_.finish();
    run_.finish();
    processes_.finish();
  }

 private:
  void rebase(Nanoseconds& time) {
    time = std::max<Nanoseconds>(time - analysis_.beginning.time, 0);
    analysis_.duration = std::max(analysis_.duration, time);
  }

  Analysis& analysis_;
  ProcessTracker processes_;
  FileTracker files_;
  RunTracker run_;
};

}  // namespace

Traffic& Traffic::operator+=(const Traffic& other) {
  bytes_read += other.bytes_read;
  bytes_written += other.bytes_written;
  calls += other.calls;
  add_time(time, other.time);
  mapped_to_read += other.mapped_to_read;
  mapped_to_write += other.mapped_to_write;
  return *this;
}

Waits& Waits::operator+=(const Waits& more) {
  for (const auto part :
       {&Waits::own_files, &Waits::repeats, &Waits::small_reads, &Waits::searches, &Waits::large_reads,
        &Waits::in_place, &Waits::other, &Waits::software, &Waits::small_kept, &Waits::large_kept})
    add_time(this->*part, more.*part);
  return *this;
}

Traffic traffic_of(const Use& use, bool counts_mappings) {
  const uint64_t mapped_to_read = counts_mappings ? use.mapped_to_read : 0;
  return {use.read.bytes + mapped_to_read,
          use.written.bytes + use.mapped_to_write,
          use.read.calls + use.written.calls + use.other_calls,
          use.read.time + use.written.time + use.other_time,
          mapped_to_read,
          use.mapped_to_write};
}

uint64_t File::distinct_bytes_read() const {
  const uint64_t covered =
      std::accumulate(ranges_read.begin(), ranges_read.end(), uint64_t{0},
                      [](uint64_t sum, const Range& range) { return sum + range.end - range.start; });
  return std::min(covered, traffic.bytes_read);
}

bool Analysis::is_managed(std::string_view place) const {
  return std::ranges::any_of(beginning.bases, [&](const std::string& base) { return is_within(place, base); });
}

const Storage* Analysis::storage_of(std::string_view place) const {
  const Storage* deepest = nullptr;
  for (const Storage& each : beginning.storage) {
    if (is_within(place, each.path) && (deepest == nullptr || each.path.size() > deepest->path.size())) deepest = &each;
  }
  return deepest;
}

bool Analysis::is_shared(std::string_view place) const {
  const Storage* storage = storage_of(place);
  return storage != nullptr ? storage->is_network : is_managed(place);
}

std::string Analysis::traced_directories() const {
  std::string text;
  for (const std::string& base : beginning.bases) {
    text += (text.empty() ? "" : ", ") + printable(base);
    if (const Storage* storage = storage_of(base))
      text += " (" + printable(storage->type) + (storage->is_network ? ", shared)" : ", on this node)");
  }
  return text;
}

std::string Analysis::mapping_caveat() const {
  if (!is_upper_bound(managed.bytes_read, managed.mapped_to_read) &&
      !is_upper_bound(managed.bytes_written, managed.mapped_to_write) &&
      !is_upper_bound(peak_footprint, peak_footprint_mapped))
    return {};
  return "A trace does not show which pages were touched, so mappings (" + format_size(managed.mapped()) +
         ") count in full.";
}

std::string Analysis::blind_spots() const {
  constexpr size_t kMostNamed = 5;

  std::string names;
  size_t count = 0;
  for (const Program& program : programs) {
    if (program.unseen && ++count <= kMostNamed) names += (names.empty() ? "" : ", ") + printable(program.name);
  }
  if (beginning.backend != "preload")
    return names.empty()
               ? ""
               : "The eBPF collector cannot see into 32-bit programs, or those that gain privilege: " + names +
                     (count > kMostNamed ? ", ..." : ".");
  return std::string{"The preload collector cannot see the dynamic linker, io_uring, set-uid programs, or "} +
         (is_of_run() ? "static and Go ones in a run, nor what goes around the view"
                      : "static and Go ones that it may not trap") +
         (names.empty() ? "." : " (here: " + names + (count > kMostNamed ? ", ...)." : ")."));
}

Analysis analyse(const std::string& path) {
  Analysis analysis;
  std::error_code ignored;
  analysis.path = std::filesystem::absolute(path, ignored);
  {
    Analyser analyser{analysis};
    analysis.warning = read_trace(path, [&](Event event) {
      ++analysis.events;
      std::visit(analyser, event);
    });
    analyser.finish();
  }
  const SharedUse shared{analysis};
  analysis.verdict = judge(analysis, shared);
  analysis.findings = find_problems(analysis, shared);
  return analysis;
}

}  // namespace sea::trace
