#include "trace/policy_input/workload.h"

#include <algorithm>
#include <unordered_map>

#include "policies/simulator/pacing.h"
#include "support/text.h"
#include "trace/analysis/names.h"

namespace sea::simulator {
namespace {

using trace::Names;
using trace::PathCall;

// Whatever a damaged trace says, sums of these stay in range.
Nanoseconds bounded_time(Nanoseconds time) { return std::clamp<Nanoseconds>(time, 0, Nanoseconds{1} << 53); }
int64_t bounded_size(uint64_t bytes) { return static_cast<int64_t>(std::min<uint64_t>(bytes, kLargestFile)); }
uint32_t bounded_count(uint64_t count) { return static_cast<uint32_t>(std::min<uint64_t>(count, 1 << 30)); }

class Builder {
 public:
  explicit Builder(Workload& workload) : workload_{workload} {}

  void operator()(trace::Beginning& beginning) {
    if (!workload_.entries.empty()) return;
    workload_.beginning = {std::move(beginning.command), std::move(beginning.bases), beginning.cores};
    start_ = std::max<Nanoseconds>(beginning.time, 0);
    for (const std::string& base : workload_.beginning.bases) {
      const uint32_t entry = add_entry(kNone, "", names_.add(base));
      settle(entry, Entry::directory);
    }
  }
  void operator()(trace::Variable& variable) { workload_.variables[variable.name] = std::move(variable.value); }
  void operator()(const trace::Lost& lost) { lost_ += lost.count; }
  void operator()(const trace::Growth&) {}  // the file's Use has the same bytes
  void operator()(const trace::Ending& ending) { since_start(ending.time); }

  void operator()(const trace::Fork& fork) {
    const auto parent = processes_.find(fork.parent);
    const uint32_t origin = parent != processes_.end() ? parent->second : kNone;
    if (origin != kNone) add_step(JobCall::mark, fork.parent, kNone, fork.time);
    processes_.erase(fork.process);
    const uint32_t child = process_of(fork.process, fork.time);
    workload_.processes[child].parent = origin;
    if (origin != kNone) kin_[child].elder = std::exchange(kin_[origin].youngest_child, child);
  }

  void operator()(const trace::Exec& exec) {
    const uint32_t process = add_step(JobCall::exec, exec.process, kNone, exec.time).process;
    if (exec.input_is_pipe) workload_.processes[process].feeder = kin_[process].elder;
    unseen_ += exec.unseen ? 1 : 0;
  }

  void operator()(const trace::Exit& exit) {
    const uint32_t index = process_of(exit.process, exit.time);
    Process& process = workload_.processes[index];
    process.cpu_time = std::max(process.cpu_time, bounded_time(exit.user_time) + bounded_time(exit.system_time));
    process.cpu_wait = std::max(process.cpu_wait, bounded_time(exit.cpu_wait));
    process.threads = std::max(process.threads, exit.threads);
    if (!std::exchange(kin_[index].has_exited, true)) add_step(JobCall::mark, exit.process, kNone, exit.time);
  }

  void operator()(const trace::Open& open) {
    const auto has = [&](uint32_t flag) { return (open.flags & flag) != 0; };
    const bool creates = has(trace::Open::created) || (has(trace::Open::unnamed) && !has(trace::Open::inherited));
    const bool goes_by_inode = has(trace::Open::inherited) || has(trace::Open::unnamed);
    if (goes_by_inode && !has(trace::Open::created) && open_files_.contains(key_of(open.inode))) return;
    open_files_.erase(key_of(open.inode));
    uint32_t node = node_at(has(trace::Open::unnamed) ? open.path + "#" : open.path);
    if (node == kNone) return;
    if (creates && entry(names_[node].file).remains) {
      unname(node);
      node = node_at(open.path);
      if (node == kNone) return;
    }
    const uint32_t file = names_[node].file;
    open_files_[key_of(open.inode)] = file;
    if (!creates && !entry(file).remains) settle(file, Entry::file);
    if (entry(file).existed && !std::exchange(lives_[file].is_measured, true))
      entry(file).size = bounded_size(open.size);
    entry(file).type = Entry::file;
    entry(file).remains = true;
    if (has(trace::Open::inherited)) return;

    JobCall& step = add_step(creates ? JobCall::create : JobCall::open, open.process, file, open.time, open.duration);
    step.writes = has(trace::Open::writes) || creates;
    step.truncates = has(trace::Open::truncates);
    step.appends = has(trace::Open::appends);
    lives_[file].size = step.size = bounded_size(open.size);
    if (step.writes) lives_[file].last_change = last_step();
    if (!has(trace::Open::unnamed)) return;
    add_step(JobCall::remove, open.process, file, open.time);
    unname(node);
    last_unnamed_[open.process] = file;
  }

  void operator()(const trace::Use& use) {
    const auto found = open_files_.find(key_of(use.inode));
    if (found == open_files_.end()) return;
    const uint32_t file = found->second;
    const bool changes = use.written.bytes > 0 || use.mapped_to_write > 0 ||
                         (use.other_calls > 0 && bounded_size(use.size) != lives_[file].size);
    if (use.read.bytes > 0 || use.mapped_to_read > 0) add_read(use, file);
    if (changes) add_writes(use, file);
    if (use.other_calls > 0 || use.other_time > 0) {
      // With no calls to count, this is the time that a close took.
      JobCall& step = add_step(use.other_calls > 0 ? JobCall::sync : JobCall::mark, use.process, file, use.first_time,
                               use.other_time, use.last_time);
      step.calls = bounded_count(use.other_calls);
      int64_t& untimed = workload_.processes[step.process].untimed_bytes;
      if (use.other_calls == 0) untimed = std::max<int64_t>(untimed - std::exchange(lives_[file].unclosed, 0), 0);
    }
    if (!changes) return;
    add_step(JobCall::close, use.process, file, std::max(use.first_time, use.last_time));
    lives_[file].last_change = last_step();
  }

  void operator()(const PathCall& call) {
    const bool succeeded = call.error == 0;
    if (succeeded && (call.kind == PathCall::rename || call.kind == PathCall::exchange)) return rename(call);
    if (succeeded && call.kind == PathCall::link) return link(call);
    const uint32_t node = node_at(call.path);
    if (node == kNone) return;
    const uint32_t subject = names_[node].file;
    const JobCall::Kind kind = succeeded ? kind_of(call.kind) : JobCall::miss;
    const bool makes = kind == JobCall::make_directory || kind == JobCall::make_link;
    if (!makes && !entry(subject).remains && (succeeded || call.error == EEXIST)) settle(subject, Entry::unknown);
    if (kind == JobCall::make_directory || kind == JobCall::list) entry(subject).type = Entry::directory;
    entry(subject).remains |= makes;
    const bool has_other_names = kind == JobCall::remove && lives_[subject].links > 1;
    add_step(has_other_names ? JobCall::alter : kind, call.process, subject, call.time, call.duration);
    if (kind == JobCall::remove) unname(node);
  }

  void finish() {
    if (lost_ > 0) workload_.warnings.push_back("the trace lost " + counted(lost_, "event") + ", which are left out");
    if (unseen_ > 0)
      workload_.warnings.push_back("the trace does not show the files of " + counted(unseen_, "program") +
                                   " that its collector could not see into; `sea report` names them");
    // Sorted by index, since steps are large.
    std::vector<JobCall>& steps = workload_.steps;
    std::vector<std::pair<Nanoseconds, uint32_t>> order;
    order.reserve(steps.size());
    for (const JobCall& step : steps) order.emplace_back(step.traced_at, order.size());
    std::ranges::sort(order);
    std::vector<JobCall> sorted;
    sorted.reserve(steps.size());
    for (const auto& [time, index] : order) sorted.push_back(steps[index]);
    steps = std::move(sorted);
  }

 private:
  // What is needed of an entry only while the trace is read.
  struct Life {
    uint32_t node = kNone;
    uint32_t links = 1;
    uint32_t last_change = kNone;  // a step
    bool is_measured = false;
    int64_t size = 0;
    int64_t bytes_read = 0;
    int64_t unclosed = 0;
    trace::Range last_read;
    std::vector<uint32_t> children;  // some may have left since
  };
  struct Kin {
    uint32_t elder = kNone;
    uint32_t youngest_child = kNone;
    bool has_exited = false;
  };

  static uint64_t key_of(const trace::Inode& inode) { return inode.device * 0x9e3779b97f4a7c15 + inode.number; }
  static JobCall::Kind kind_of(PathCall::Kind kind) {
    switch (kind) {
      case PathCall::list:
        return JobCall::list;
      case PathCall::alter:
        return JobCall::alter;
      case PathCall::make_directory:
        return JobCall::make_directory;
      case PathCall::symlink:
        return JobCall::make_link;
      case PathCall::remove:
      case PathCall::remove_directory:
        return JobCall::remove;
      default:
        return JobCall::look_up;
    }
  }

  Entry& entry(uint32_t index) { return workload_.entries[index]; }
  [[nodiscard]] uint32_t last_step() const { return static_cast<uint32_t>(workload_.steps.size() - 1); }
  uint32_t directory_of(uint32_t index) { return workload_.paths[entry(index).last_path].directory; }

  Nanoseconds since_start(Nanoseconds time) {
    time = time > start_ ? bounded_time(time - start_) : 0;
    workload_.traced_time = std::max(workload_.traced_time, time);
    return time;
  }

  uint32_t process_of(uint32_t id, Nanoseconds time) {
    const auto [found, added] = processes_.try_emplace(id, workload_.processes.size());
    if (!added) return found->second;
    workload_.processes.emplace_back();
    kin_.emplace_back();
    workload_.steps.push_back({.process = found->second, .traced_at = since_start(time)});
    return found->second;
  }

  JobCall& add_step(JobCall::Kind kind, uint32_t id, uint32_t subject, Nanoseconds time, Nanoseconds duration = 0,
                    Nanoseconds until = 0) {
    JobCall step{.kind = kind, .process = process_of(id, time), .entry = subject, .traced_at = since_start(time)};
    step.traced_for = bounded_time(duration);
    step.traced_until = std::max(step.traced_at + step.traced_for, since_start(until));
    return workload_.steps.emplace_back(step);
  }

  std::string text_in(uint32_t directory, std::string_view name) {
    const std::string& above = workload_.paths[entry(directory).last_path].text;
    return (above.empty() ? "" : above + '/').append(name);
  }

  uint32_t add_entry(uint32_t directory, std::string_view name, uint32_t node) {
    const uint32_t added = workload_.add_entry(directory, directory == kNone ? "" : text_in(directory, name));
    lives_.push_back({.node = node});
    if (directory != kNone) lives_[directory].children.push_back(added);
    return names_[node].file = added;
  }

  // It was there before the job, and so was what holds it, unless the job made that.
  void settle(uint32_t index, Entry::Type type) {
    entry(index).type = type;
    for (; index != kNone && !entry(index).remains; index = directory_of(index))
      entry(index).existed = entry(index).remains = true;
  }

  // The node of a path in a base, whose `file` is its entry, or kNone for any other path.
  uint32_t node_at(std::string_view path) {
    const std::vector<std::string>& bases = workload_.beginning.bases;
    const auto base = std::ranges::find_if(bases, [&](const std::string& each) { return is_within(path, each); });
    if (base == bases.end() || path.size() > PATH_MAX) return kNone;
    auto directory = static_cast<uint32_t>(base - bases.begin());
    uint32_t node = lives_[directory].node;
    path.remove_prefix(base->size());
    for (std::string_view name = take_component(path); !name.empty(); name = take_component(path)) {
      if (entry(directory).type == Entry::unknown) entry(directory).type = Entry::directory;
      node = names_.add(node, name);
      directory = names_[node].file != kNone ? names_[node].file : add_entry(directory, name, node);
    }
    return node;
  }

  [[nodiscard]] bool is_base(uint32_t index) const { return index < workload_.beginning.bases.size(); }

  void unname(uint32_t node) {
    const uint32_t gone = names_[node].file;
    if (is_base(gone)) return;
    names_.remove(node);
    if (lives_[gone].links > 1) {
      --lives_[gone].links;
    } else {
      entry(gone).remains = false;
    }
  }

  void add_read(const trace::Use& use, uint32_t file) {
    constexpr int64_t kPageBytes = 4096;
    Life& life = lives_[file];
    const int64_t mapped = bounded_size(use.mapped_to_read);
    int64_t covered = 0;
    for (const trace::Range& range : use.ranges_read) covered += bounded_size(range.end - range.start);
    const int64_t moved = bounded_size(use.read.bytes) + mapped + bounded_count(use.read.jumps) * kPageBytes;
    const trace::Range span = use.ranges_read.empty()
                                  ? trace::Range{}
                                  : trace::Range{use.ranges_read.front().start, use.ranges_read.back().end};
    const bool repeats =
        use.ranges_read.size() == 1 && span.start >= life.last_read.start && span.end <= life.last_read.end;
    if (!repeats && use.ranges_read.size() == 1) life.last_read = span;

    JobCall& step = add_step(JobCall::read, use.process, file, use.first_time, use.read.time, use.last_time);
    step.size = bounded_size(use.size);
    const int64_t unread = std::max<int64_t>(step.size - life.bytes_read, 0);
    step.bytes = repeats ? 0 : std::min({covered > 0 ? covered : moved, moved, unread});
    // Page faults are as many small reads.
    step.calls = bounded_count(use.read.calls + mapped / kPageBytes);
    step.jumps = bounded_count(use.read.jumps);
    life.bytes_read += step.bytes;
    entry(file).is_read = true;
    if (mapped > 0) workload_.processes[step.process].untimed_bytes += step.bytes;
  }

  // The trace has only sums, so a file that took long to write grows in equal pieces.
  void add_writes(const trace::Use& use, uint32_t file) {
    constexpr int64_t kMostPieces = 32;
    Life& life = lives_[file];
    if (life.last_change != kNone) workload_.steps[life.last_change].stays_open = true;
    const Nanoseconds start = std::max<Nanoseconds>(use.first_time, 0);
    const Nanoseconds span = use.last_time > start ? bounded_time(use.last_time - start) : 0;
    const int64_t pieces = std::clamp<int64_t>(span / kSecond, 1, kMostPieces);
    const int64_t bytes = bounded_size(use.written.bytes) + bounded_size(use.mapped_to_write);
    const int64_t growth = bounded_size(use.size) - life.size;
    for (int64_t piece = 0; piece < pieces; ++piece) {
      JobCall& step = add_step(JobCall::write, use.process, file, start + span * piece / pieces,
                               use.written.time / pieces, start + span * (piece + 1) / pieces);
      step.bytes = bytes * (piece + 1) / pieces - bytes * piece / pieces;
      step.calls = bounded_count(use.written.calls / pieces);
      step.size = life.size + growth * (piece + 1) / pieces;
      step.stays_open = true;
    }
    life.size += growth;
    life.unclosed = bytes;
    workload_.processes[workload_.steps.back().process].untimed_bytes += bytes;
  }

  uint32_t repath(uint32_t moved, uint32_t directory, std::string_view name) {
    workload_.paths.push_back({directory, text_in(directory, name)});
    return entry(moved).last_path = static_cast<uint32_t>(workload_.paths.size() - 1);
  }

  // Rules go by the whole path, so all that a renamed directory holds is decided anew.
  void relabel_below(uint32_t top, const PathCall& call) {
    constexpr size_t kMostRelabelled = 256 << 20;  // bytes
    for (std::vector<uint32_t> pending{top}; !pending.empty() && relabelled_ < kMostRelabelled;) {
      const uint32_t directory = pending.back();
      pending.pop_back();
      std::vector<uint32_t>& children = lives_[directory].children;
      std::ranges::sort(children);
      children.erase(std::unique(children.begin(), children.end()), children.end());
      std::erase_if(children, [&](uint32_t child) {
        return child == top || !entry(child).remains || directory_of(child) != directory;
      });
      for (const uint32_t child : children) {
        const uint32_t path = repath(child, directory, names_[lives_[child].node].name);
        add_step(JobCall::relabel, call.process, child, call.time).path = path;
        pending.push_back(child);
        relabelled_ += sizeof(JobCall) + workload_.paths[path].text.size();
      }
    }
  }

  // Gives `moved` the name that `node` has.
  void take_name(uint32_t moved, uint32_t node, const PathCall& call) {
    const uint32_t former = std::exchange(names_[node].file, moved);
    const uint32_t directory = names_[names_[node].parent].file;
    const bool replaces = entry(former).remains;
    entry(moved).replaces |= replaces && (entry(former).existed || entry(former).replaces);
    entry(moved).remains = true;
    entry(former).remains = false;
    if (directory != directory_of(moved)) lives_[directory].children.push_back(moved);
    JobCall& step = add_step(JobCall::rename, call.process, moved, call.time, call.duration);
    step.path = repath(moved, directory, names_[node].name);
    step.replaced = replaces ? former : kNone;
  }

  void rename(const PathCall& call) {
    const uint32_t source = node_at(call.path);
    const uint32_t target = node_at(call.target);
    for (const uint32_t node : {source, source == kNone ? target : kNone}) {
      if (node != kNone && !entry(names_[node].file).remains) settle(names_[node].file, Entry::unknown);
    }
    if (source == kNone && target == kNone) return;
    const uint32_t moved = names_[source != kNone ? source : target].file;
    if (target == kNone) {
      add_step(JobCall::remove, call.process, moved, call.time, call.duration);
      return unname(source);
    }
    if (source == kNone || call.kind == PathCall::exchange || moved == names_[target].file || is_base(moved) ||
        is_base(names_[target].file) || is_within(call.target, call.path)) {
      add_step(JobCall::alter, call.process, moved, call.time, call.duration);
      return;
    }
    take_name(moved, target, call);
    names_.remove(target);
    names_.move(source, names_[target].parent, std::string{names_[target].name});
    lives_[moved].node = source;
    relabel_below(moved, call);
  }

  void link(const PathCall& call) {
    const uint32_t target = node_at(call.target);
    if (target == kNone || is_base(names_[target].file)) return;
    const uint32_t source = node_at(call.path);
    const auto unnamed = last_unnamed_.find(call.process);
    if (source == kNone && unnamed != last_unnamed_.end()) {
      lives_[unnamed->second].node = target;
      take_name(unnamed->second, target, call);
      last_unnamed_.erase(unnamed);
      return;
    }
    const uint32_t name = names_[target].file;
    add_step(JobCall::make_link, call.process, name, call.time, call.duration);
    entry(name).remains = true;
    if (source == kNone || entry(names_[source].file).type != Entry::file) return;
    entry(name).remains = false;
    ++lives_[names_[target].file = names_[source].file].links;
  }

  Workload& workload_;
  Nanoseconds start_ = 0;
  Names names_;
  std::vector<Life> lives_;  // by entry
  std::vector<Kin> kin_;     // by process
  std::unordered_map<uint32_t, uint32_t> processes_;
  std::unordered_map<uint64_t, uint32_t> open_files_;
  std::unordered_map<uint32_t, uint32_t> last_unnamed_;
  size_t relabelled_ = 0;
  uint64_t lost_ = 0;
  uint64_t unseen_ = 0;
};

}  // namespace

Workload make_workload(FunctionRef<void(trace::Sink)> replay) {
  Workload workload;
  {
    Builder builder{workload};
    replay([&](trace::Event event) { std::visit(builder, event); });
    builder.finish();
  }
  set_pace(workload);
  return workload;
}

}  // namespace sea::simulator
