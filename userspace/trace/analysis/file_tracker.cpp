#include "trace/analysis/file_tracker.h"

#include <algorithm>

#include "trace/analysis/sums.h"
#include "trace/format/recorder.h"

namespace sea::trace {
namespace {

constexpr size_t kMostRanges = 64;
constexpr size_t kMostFootprintPoints = 2000;

// Past the limit the narrowest gaps are closed, so the ranges cover more than was read but never less.
void add_ranges(std::vector<Range>& ranges, const std::vector<Range>& more) {
  for (const Range& range : more) {
    if (range.start >= range.end) continue;
    const auto first =
        std::partition_point(ranges.begin(), ranges.end(), [&](const Range& r) { return r.end < range.start; });
    const auto last = std::partition_point(first, ranges.end(), [&](const Range& r) { return r.start <= range.end; });
    const Range joined =
        first == last ? range : Range{std::min(range.start, first->start), std::max(range.end, (last - 1)->end)};
    ranges.insert(ranges.erase(first, last), joined);
    if (ranges.size() <= kMostRanges) continue;
    size_t best = 1;
    const auto gap = [&](size_t index) { return ranges[index].start - ranges[index - 1].end; };
    for (size_t index = 2; index < ranges.size(); ++index) best = gap(index) < gap(best) ? index : best;
    ranges[best - 1].end = ranges[best].end;
    ranges.erase(ranges.begin() + static_cast<ptrdiff_t>(best));
  }
}

void note_time(File& file, Nanoseconds first, Nanoseconds last) {
  file.first_use = std::min(file.first_use, first);
  file.last_use = std::max(file.last_use, last);
}

// `later` has had the same name.
void merge(File& file, const File& later) {
  file.traffic += later.traffic;
  file.size = std::max(file.size, later.size);
  file.bytes_mapped += later.bytes_mapped;
  file.page_misses += later.page_misses;
  file.reads += later.reads;
  file.writes += later.writes;
  file.tiny_calls += later.tiny_calls;
  file.jumps += later.jumps;
  file.bytes_never_read += later.bytes_never_read;
  add_time(file.lock_wait, later.lock_wait);
  note_time(file, later.first_use, later.last_use);
  add_ranges(file.ranges_read, later.ranges_read);
  file.opens += later.opens;
  file.opens_to_write += later.opens_to_write;
  file.versions += later.versions;
  file.created &= later.created;
  if (later.writer != kNone) file.writer = later.writer;
  if (file.reader == kNone) file.reader = later.reader;
}

}  // namespace

bool FileTracker::is_managed(std::string_view path) const {
  const std::vector<std::string>& bases = analysis_.beginning.bases;
  return std::any_of(bases.begin(), bases.end(), [&](const std::string& base) { return is_within(path, base); });
}

// A name says more than an inode number, which some file systems reuse at once and others do not keep.
uint32_t FileTracker::file_for(const Open& open) {
  const auto by_inode = by_inode_.find(open.inode);
  const bool created = (open.flags & Open::created) != 0;
  const bool unnamed = (open.flags & Open::unnamed) != 0;
  const bool inode_known = by_inode != by_inode_.end() && !created;
  if (inode_known && (unnamed || ((open.flags & Open::inherited) != 0 && lives_[by_inode->second].links > 0)))
    return by_inode->second;
  uint32_t node = names_.add(open.path);
  if (!created && !unnamed && names_[node].file != kNone) return by_inode_[open.inode] = names_[node].file;
  if (unnamed || names_[node].file != kNone) {
    // Someone outside the job has removed what had the name, or else this file never had it.
    const uint32_t parent = names_[node].parent;
    const std::string name = unnamed ? "#" + std::to_string(open.inode.number) : names_[node].name;
    if (!unnamed) unname(node, open.time);
    node = names_.add(parent == kNone ? Names::kRoot : parent, name);
  }
  const auto index = static_cast<uint32_t>(lives_.size());
  names_[node].file = by_inode_[open.inode] = index;
  lives_.push_back({.node = node, .opened_in_base = is_managed(open.path)});
  analysis_.files.push_back({.created = created});
  if (unnamed) unname(node, open.time);
  if (unnamed) last_unnamed_[open.process] = index;
  return index;
}

void FileTracker::add(const Open& open) {
  if (!open.path.starts_with('/') || open.path.ends_with('/') || is_virtual(open.path)) {
    by_inode_.erase(open.inode);
    return;
  }
  const uint32_t index = file_for(open);
  File& file = analysis_.files[index];
  Life& life = lives_[index];
  const uint32_t process = processes_.index_of(open.process, open.time);
  note_time(file, open.time, open.time + open.duration);
  file.size = std::max(file.size, open.size);
  if ((open.flags & Open::inherited) != 0) return;
  life.size = open.size;
  const bool empties = (open.flags & (Open::created | Open::truncates)) != 0;
  life.read_back &= !empties;
  life.reopened = !empties && life.written && (open.flags & Open::reads) != 0;
  if (empties || !life.written) life.size_before = empties ? 0 : open.size;
  life.written |= empties;
  if (empties) {
    set_footprint(life, 0, open.time);
    file.writer = analysis_.processes[process].program;
  }
  ++file.opens;
  if (empties || (open.flags & Open::writes) != 0) ++file.opens_to_write;
  const Traffic traffic{0, 0, 1, open.duration};
  file.traffic += traffic;
  processes_.charge(process, traffic);
}

void FileTracker::add(const Use& use) {
  const auto found = by_inode_.find(use.inode);
  if (found == by_inode_.end()) return;
  File& file = analysis_.files[found->second];
  // Such an event says nothing else, not even the file's size.
  if (use.page_misses > 0) return static_cast<void>(file.page_misses += use.page_misses);
  Life& life = lives_[found->second];
  const uint32_t process = processes_.index_of(use.process, use.first_time);
  const uint32_t program = analysis_.processes[process].program;
  // Outside the bases, nearly every mapping is a library of which little is read.
  const Traffic traffic = traffic_of(use, life.opened_in_base);
  file.traffic += traffic;
  processes_.charge(process, traffic);
  note_time(file, use.first_time, use.last_time);
  file.bytes_mapped += use.mapped_to_read + use.mapped_to_write;
  file.reads += use.read.calls;
  file.writes += use.written.calls;
  file.tiny_calls += use.read.tiny_calls + use.written.tiny_calls;
  file.jumps += use.read.jumps + use.written.jumps;
  add_time(file.lock_wait, use.lock_wait);
  add_time(analysis_.processes[process].file_lock_wait, use.lock_wait);
  add_ranges(file.ranges_read, use.ranges_read);

  if (traffic.bytes_written > 0 || (use.other_calls > 0 && use.size != life.size && life.written)) {
    life.written = true;
    file.writer = program;
    const bool deleted = life.deleted_at != kNotEver;
    // Neither a hole nor what the file held before takes any room.
    set_footprint(life, std::min(use.size - std::min(use.size, life.size_before), file.traffic.bytes_written),
                  deleted ? use.first_time : use.last_time);
    if (deleted) set_footprint(life, 0, std::max(use.last_time, life.deleted_at));
  }
  life.size = use.size;
  file.size = std::max(file.size, use.size);
  if (traffic.bytes_read > 0) {
    if (file.reader == kNone) file.reader = program;
    if (life.written) life.bytes_read_back += traffic.bytes_read;
    life.read_back |= life.reopened;
    add_flow(life.written ? file.writer : kNone, program, traffic.bytes_read, life);
  }
  // What a shared mapping's pages were used for cannot be seen.
  if (use.mapped_to_write > 0) life.bytes_read_back = std::max<uint64_t>(life.bytes_read_back, 1);
  if (life.opened_in_base && traffic.bytes() > 0)
    analysis_.spans.push_back({process, found->second, use.first_time, std::max(use.first_time, use.last_time),
                               traffic.bytes_read, traffic.bytes_written});
}

void FileTracker::add(const PathCall& call) {
  if (!call.path.starts_with('/')) return;
  const Traffic traffic{0, 0, 1, call.duration};
  processes_.charge(processes_.index_of(call.process, call.time), traffic);
  const std::string_view subject = is_virtual(call.path) ? call.target : call.path;
  const uint32_t parent = call.kind == PathCall::list ? names_.add(subject) : names_.add_directory_of(subject);
  const uint32_t node = call.kind == PathCall::list ? kNone : names_.find(parent, last_component(subject));
  Directory& directory = directory_at(parent);
  const bool missing = call.error == ENOENT || call.error == ENOTDIR;
  if (call.kind == PathCall::list) ++directory.listings;
  if (call.kind == PathCall::look_up) ++directory.lookups;
  if (call.kind == PathCall::look_up && missing) {
    ++directory.failed_lookups;
    add_time(directory.failed_lookup_time, call.duration);
  }
  if (node != kNone && names_[node].file != kNone) {
    analysis_.files[names_[node].file].traffic += traffic;
  } else {
    directory.traffic += traffic;
    const bool stays_local = missing || names_[parent].made_by_job || call.kind == PathCall::make_directory ||
                             call.kind == PathCall::symlink || (node != kNone && names_[node].made_by_job);
    if (stays_local && is_managed(subject)) analysis_.avoidable += traffic;
  }
  if (call.error != 0) return;
  if (node != kNone) note_passing_name(call, names_[node]);
  if (call.kind == PathCall::make_directory || call.kind == PathCall::symlink)
    names_[names_.add(call.path)].made_by_job = true;
  if ((call.kind == PathCall::remove || call.kind == PathCall::remove_directory) && node != kNone)
    unname(node, call.time);
  if (!call.target.starts_with('/') || call.target.ends_with('/')) return;
  if (call.kind == PathCall::rename || call.kind == PathCall::exchange) rename(call);
  if (call.kind == PathCall::link) link(call);
}

void FileTracker::note_passing_name(const PathCall& call, const Names::Node& node) {
  const bool renames = call.kind == PathCall::rename;
  if (!renames && call.kind != PathCall::remove && call.kind != PathCall::remove_directory) return;
  const bool is_file = node.file != kNone;
  const bool passes =
      is_file ? lives_[node.file].written && (renames || lives_[node.file].links > 1) : node.made_by_job;
  if (passes && is_managed(call.path))
    analysis_.passing_names.push_back({call.path, !is_file && call.kind != PathCall::remove});
}

void FileTracker::unname(uint32_t node, Nanoseconds time) {
  names_.remove(node);
  const uint32_t index = std::exchange(names_[node].file, kNone);
  if (index == kNone) return;
  Life& life = lives_[index];
  if (--life.links == 0) {
    life.deleted_at = time;
    set_footprint(life, 0, time);
  }
  for (auto other = other_names_.find(index); other != other_names_.end() && names_[life.node].file != index;
       other = other_names_.find(index)) {
    life.node = names_[other->second].file == index ? other->second : life.node;
    other_names_.erase(other);
  }
}

void FileTracker::rename(const PathCall& call) {
  const uint32_t source = names_.add(call.path);
  const uint32_t parent = names_.add_directory_of(call.target);
  const uint32_t target = names_.find(parent, last_component(call.target));
  if (source == target || source == Names::kRoot) return;
  if (target != kNone && names_[source].file != kNone && names_[source].file == names_[target].file) return;
  const uint32_t source_parent = names_[source].parent;
  if (target != kNone) call.kind == PathCall::exchange ? names_.remove(target) : unname(target, call.time);
  const bool moved = names_.move(source, parent, last_component(call.target));
  if (moved && target != kNone && call.kind == PathCall::exchange)
    names_.move(target, source_parent, last_component(call.path));
  if (names_[source].file == kNone) return;
  Life& life = lives_[names_[source].file];
  if (!life.opened_in_base && is_managed(call.target)) {
    life.opened_in_base = true;
    if (life.written) set_footprint(life, life.size, call.time);
  }
}

void FileTracker::link(const PathCall& call) {
  // A file made with O_TMPFILE gets its name through /proc.
  const auto unnamed = is_virtual(call.path) ? last_unnamed_.find(call.process) : last_unnamed_.end();
  const uint32_t index = unnamed != last_unnamed_.end() ? unnamed->second : names_[names_.add(call.path)].file;
  const uint32_t node = names_.add(call.target);
  if (index == kNone || names_[node].file != kNone) return;
  names_[node].file = index;
  Life& life = lives_[index];
  if (life.links++ > 0) {
    other_names_.emplace(index, node);
    return;
  }
  life.node = node;
  life.deleted_at = kNotEver;
  set_footprint(life, life.size, call.time);
}

void FileTracker::set_footprint(Life& life, uint64_t bytes, Nanoseconds time) {
  constexpr uint64_t kLargestFile = uint64_t{1} << 50;
  bytes = life.opened_in_base ? std::min(bytes, kLargestFile) : 0;
  if (bytes != life.footprint) growth_.emplace_back(time, static_cast<int64_t>(bytes - life.footprint));
  life.footprint = bytes;
}

void FileTracker::add_flow(uint32_t from, uint32_t to, uint64_t bytes, Life& life) {
  if (!life.opened_in_base) return;
  const auto [found, added] = flows_.try_emplace({from, to}, analysis_.flows.size());
  if (added) analysis_.flows.push_back({from, to});
  Flow& flow = analysis_.flows[found->second];
  flow.bytes += bytes;
  if (std::exchange(life.last_flow, found->second) != found->second) ++flow.files;
}

Directory& FileTracker::directory_at(uint32_t node) {
  if (names_[node].directory == kNone) {
    names_[node].directory = static_cast<uint32_t>(analysis_.directories.size());
    analysis_.directories.emplace_back();
    directory_nodes_.push_back(node);
  }
  return analysis_.directories[names_[node].directory];
}

void FileTracker::settle_files() {
  for (size_t index = 0; index < lives_.size(); ++index) {
    File& file = analysis_.files[index];
    Life& life = lives_[index];
    const bool deleted = life.deleted_at != kNotEver;
    file.path = names_.path_of(life.node);
    file.managed = is_managed(file.path);
    file.role = !life.written                                        ? Role::input
                : deleted && (file.created || life.size_before == 0) ? Role::temporary
                : life.read_back                                     ? Role::intermediate
                                                                     : Role::output;
    if (file.role == Role::temporary && life.bytes_read_back == 0) file.bytes_never_read = file.traffic.bytes_written;
    if (life.written && !deleted) add_flow(file.writer, kNone, life.size, life);
    Directory& directory = directory_at(names_[life.node].parent);
    directory.traffic += file.traffic;
    ++directory.files;
    if (!file.managed || !life.written) continue;
    // What is kept must still be sent once, though the job does not wait for it.
    const uint64_t sent = deleted ? 0 : std::min(life.size, file.traffic.bytes_written);
    if (file.created || life.footprint > 0 || deleted)
      analysis_.avoidable += {std::min(life.bytes_read_back, file.traffic.bytes_read),
                              file.traffic.bytes_written - sent, file.traffic.calls, file.traffic.time};
  }
}

void FileTracker::merge_files() {
  std::deque<File>& files = analysis_.files;
  std::unordered_map<std::string_view, uint32_t> by_path;
  by_path.reserve(files.size());
  std::vector<uint32_t> places(files.size());
  uint32_t count = 0;
  for (uint32_t index = 0; index < files.size(); ++index) {
    if (const auto earlier = by_path.find(files[index].path); earlier != by_path.end()) {
      File& file = files[places[index] = earlier->second];
      merge(file, files[index]);
      if (lives_[index].deleted_at < lives_[earlier->second].deleted_at) continue;
      file.role = files[index].role;
      lives_[earlier->second].deleted_at = lives_[index].deleted_at;
      continue;
    }
    if (count != index) files[count] = std::move(files[index]);
    lives_[count].deleted_at = lives_[index].deleted_at;
    by_path.emplace(files[count].path, count);
    places[index] = count++;
  }
  files.resize(count);
  for (Span& span : analysis_.spans) span.file = places[span.file];
}

void FileTracker::settle_directories() {
  std::vector<Directory> all = std::exchange(analysis_.directories, {});
  for (size_t index = 0; index < all.size(); ++index) all[index].path = names_.path_of(directory_nodes_[index]);
  std::sort(all.begin(), all.end(), [](const Directory& a, const Directory& b) { return a.path < b.path; });
  for (Directory& directory : all) {
    directory.managed = is_managed(directory.path);
    (directory.managed ? analysis_.managed : analysis_.elsewhere) += directory.traffic;
    if (analysis_.directories.empty() || analysis_.directories.back().path != directory.path) {
      analysis_.directories.push_back(std::move(directory));
      continue;
    }
    Directory& earlier = analysis_.directories.back();
    earlier.traffic += directory.traffic;
    earlier.files += directory.files;
    earlier.listings += directory.listings;
    earlier.lookups += directory.lookups;
    earlier.failed_lookups += directory.failed_lookups;
    add_time(earlier.failed_lookup_time, directory.failed_lookup_time);
  }
}

// Keeps the highest and the last point of each stretch of time.
void FileTracker::settle_footprint() {
  std::stable_sort(growth_.begin(), growth_.end(), [](const auto& a, const auto& b) { return a.first < b.first; });
  const Nanoseconds end = growth_.empty() ? 0 : growth_.back().first;
  const Nanoseconds stretch = end / static_cast<Nanoseconds>(kMostFootprintPoints / 2 - 1) + 1;
  analysis_.footprint.push_back({0, 0});
  uint64_t bytes = 0;
  for (size_t index = 0; index < growth_.size();) {
    const Nanoseconds current = growth_[index].first / stretch;
    Footprint highest{0, 0};
    Footprint last{};
    for (; index < growth_.size() && growth_[index].first / stretch == current; ++index) {
      bytes += growth_[index].second;
      last = {growth_[index].first, static_cast<uint64_t>(std::max(static_cast<int64_t>(bytes), int64_t{0}))};
      if (last.bytes > highest.bytes) highest = last;
    }
    if (highest.bytes > last.bytes) analysis_.footprint.push_back(highest);
    analysis_.footprint.push_back(last);
    analysis_.peak_footprint = std::max(analysis_.peak_footprint, highest.bytes);
  }
}

void FileTracker::finish() {
  by_inode_ = {};
  settle_footprint();
  settle_files();
  settle_directories();
  names_ = {};
  merge_files();
  for (const File& file : analysis_.files) {
    if (!file.managed) continue;
    Analysis::Share& share = analysis_.by_role[static_cast<size_t>(file.role)];
    share.files += 1;
    analysis_.bytes_mapped += file.bytes_mapped;
    share.size += file.size;
    share.traffic += file.traffic;
  }
  std::stable_sort(analysis_.flows.begin(), analysis_.flows.end(),
                   [](const Flow& a, const Flow& b) { return a.bytes > b.bytes; });
}

}  // namespace sea::trace
