#include "trace/analysis/file_tracker.h"

#include <algorithm>

#include "trace/analysis/sums.h"
#include "trace/format/recorder.h"

namespace sea::trace {
namespace {

constexpr size_t kMostRanges = 64;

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

void add_writer(File& file, const Contribution& more) {
  const auto found = std::ranges::find(file.writers, more.program, &Contribution::program);
  if (found == file.writers.end()) return file.writers.push_back(more);
  found->bytes += more.bytes;
}

// A shell makes the file for a program to write.
void rank_writers(File& file) {
  std::ranges::stable_sort(file.writers, std::greater{}, &Contribution::bytes);
  while (file.writers.size() > 1 && file.writers.back().bytes == 0) file.writers.pop_back();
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
  for (const Contribution& writer : later.writers) add_writer(file, writer);
  if (file.reader == kNone) file.reader = later.reader;
}

}  // namespace

Whereabouts FileTracker::whereabouts(std::string_view path) const {
  return {analysis_.is_managed(path), analysis_.is_shared(path)};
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
  lives_.push_back({.node = node, .where = whereabouts(open.path)});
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
  life.emptied |= empties;
  life.opened_to_change |= (open.flags & (Open::writes | Open::appends)) == Open::writes;
  if (empties) {
    note_size(index, open.time, 0, 0);
    flows_.empty(index);
    add_writer(file, {analysis_.processes[process].program, 0});
  }
  ++file.opens;
  if (empties || (open.flags & Open::writes) != 0) ++file.opens_to_write;
  const Traffic traffic{0, 0, 1, open.duration};
  file.traffic += traffic;
  processes_.charge(process, traffic, life.where);
}

// Neither a hole nor what the file held before takes any room.
void FileTracker::note_size(uint32_t index, Nanoseconds time, uint64_t size, uint64_t allocated) {
  const Life& life = lives_[index];
  if (!life.where.managed) return;
  const Traffic& traffic = analysis_.files[index].traffic;
  const uint64_t added = size - std::min(size, life.size_before);
  uint64_t mapped = traffic.mapped_to_write;
  uint64_t written = traffic.bytes_written - mapped;
  for (auto each = growing_.lower_bound({index, 0}); each != growing_.end() && each->first.first == index; ++each)
    written += each->second.written, mapped += each->second.mapped_to_write;
  const uint64_t bytes = std::min(added, std::max(written + mapped, allocated));
  const uint64_t certain = std::min(bytes, std::max(written, allocated));
  footprint_.note(index, time, bytes, bytes - certain);
}

void FileTracker::add(const Growth& growth) {
  const auto found = by_inode_.find(growth.inode);
  if (found == by_inode_.end()) return;
  growing_[{found->second, growth.process}] = growth;
  note_size(found->second, growth.time, growth.size, growth.allocated);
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
  const Traffic traffic = traffic_of(use, life.where.managed);
  const bool was_read = file.traffic.bytes_read - file.traffic.mapped_to_read >= use.size;
  add_time(was_read ? life.later_read_time : life.first_read_time, use.read.time);
  add_time(life.write_time, use.written.time + use.other_time);
  life.needs_base |= use.other_calls > 0 || use.lock_wait > 0 || use.mapped_to_write > 0;
  growing_.erase({found->second, use.process});
  file.traffic += traffic;
  processes_.charge(process, traffic, life.where);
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
    add_writer(file, {program, traffic.bytes_written});
    if (life.where.managed) flows_.write(found->second, program, traffic.bytes_written, use.first_time);
    note_size(found->second, use.last_time, use.size, use.allocated);
  }
  life.size = use.size;
  file.size = std::max(file.size, use.size);
  if (traffic.bytes_read > 0) {
    if (file.reader == kNone) file.reader = program;
    if (life.written) life.bytes_read_back += traffic.bytes_read;
    life.read_back |= life.reopened;
    if (life.where.managed) flows_.read(found->second, program, traffic.bytes_read, use.size, use.last_time);
  }
  // What a shared mapping's pages were used for cannot be seen.
  if (use.mapped_to_write > 0) life.bytes_read_back = std::max<uint64_t>(life.bytes_read_back, 1);
  if (life.where.managed && traffic.bytes() > 0)
    analysis_.spans.push_back({process, found->second, use.first_time, std::max(use.first_time, use.last_time),
                               traffic.bytes_read, traffic.bytes_written, traffic.mapped()});
}

void FileTracker::add(const PathCall& call) {
  if (!call.path.starts_with('/')) return;
  const Traffic traffic{0, 0, 1, call.duration};
  const std::string_view subject = is_virtual(call.path) ? call.target : call.path;
  processes_.charge(processes_.index_of(call.process, call.time), traffic, whereabouts(subject));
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
    if (call.kind != PathCall::look_up) add_time(lives_[names_[node].file].change_time, call.duration);
  } else {
    directory.traffic += traffic;
    note_other_name(call, parent, node);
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

// For a call on a name that is not known to be a file's.
void FileTracker::note_other_name(const PathCall& call, uint32_t parent, uint32_t node) {
  // Sea answers for missing names from a listing, which costs about as much as this many lookups.
  constexpr uint64_t kLookupsPerListing = 3;
  Directory& directory = directory_at(parent);
  const bool is_own = names_[parent].made_by_job || (node != kNone && names_[node].made_by_job) ||
                      (call.error == 0 && (call.kind == PathCall::make_directory || call.kind == PathCall::symlink));
  const bool repeats = (call.error == ENOENT || call.error == ENOTDIR) && directory.failed_lookups > kLookupsPerListing;
  const bool only_looks = call.kind == PathCall::look_up || call.kind == PathCall::list || call.error != 0;
  Waits& waits = directory.waits;
  add_time(is_own       ? waits.own_files
           : repeats    ? waits.repeats
           : only_looks ? waits.searches
                        : waits.other,
           call.duration);
  if ((is_own || repeats) && analysis_.is_managed(call.path)) analysis_.avoidable += {0, 0, 1, call.duration};
}

void FileTracker::note_passing_name(const PathCall& call, const Names::Node& node) {
  const bool renames = call.kind == PathCall::rename;
  if (!renames && call.kind != PathCall::remove && call.kind != PathCall::remove_directory) return;
  const bool is_file = node.file != kNone;
  const bool passes =
      is_file ? lives_[node.file].written && (renames || lives_[node.file].links > 1) : node.made_by_job;
  if (passes && analysis_.is_managed(call.path))
    analysis_.passing_names.push_back({call.path, !is_file && call.kind != PathCall::remove});
}

void FileTracker::unname(uint32_t node, Nanoseconds time) {
  names_.remove(node);
  const uint32_t index = std::exchange(names_[node].file, kNone);
  if (index == kNone) return;
  Life& life = lives_[index];
  if (--life.links == 0) life.deleted_at = time;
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
  const uint32_t index = names_[source].file;
  Life& life = lives_[index];
  const Whereabouts where = whereabouts(call.target);
  if (where.managed == life.where.managed) return;
  note_size(index, call.time, 0, 0);
  life.where = where;
  if (life.written) note_size(index, call.time, life.size, 0);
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
  for (uint32_t index = 0; index < lives_.size(); ++index) {
    File& file = analysis_.files[index];
    Life& life = lives_[index];
    const bool deleted = life.deleted_at != kNotEver;
    file.path = names_.path_of(life.node);
    file.managed = analysis_.is_managed(file.path);
    file.role = !life.written                                        ? Role::input
                : deleted && (file.created || life.size_before == 0) ? Role::temporary
                : life.read_back                                     ? Role::intermediate
                                                                     : Role::output;
    if (file.role == Role::temporary && life.bytes_read_back == 0) file.bytes_never_read = file.traffic.bytes_written;
    flows_.end(index, deleted || !file.managed ? std::nullopt : std::optional{life.size},
               file.managed && file.bytes_never_read > 0);
    // A file that is deleted while it is open keeps its room.
    if (deleted && life.written && life.where.managed)
      footprint_.note(index, std::max(life.deleted_at, file.last_use), 0, 0);
    Directory& directory = directory_at(names_[life.node].parent);
    directory.traffic += file.traffic;
    ++directory.files;
    const Waits waits = waits_of(file, life);
    directory.waits += waits;
    if (file.managed) analysis_.avoidable += avoidable_of(file, life, waits);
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
  for (size_t index = 0; index < all.size(); ++index) {
    all[index].path = names_.path_of(directory_nodes_[index]);
    all[index].created = names_[directory_nodes_[index]].made_by_job;
  }
  std::sort(all.begin(), all.end(), [](const Directory& a, const Directory& b) { return a.path < b.path; });
  for (Directory& directory : all) {
    directory.managed = analysis_.is_managed(directory.path);
    (directory.managed ? analysis_.managed : analysis_.elsewhere) += directory.traffic;
    if (analysis_.directories.empty() || analysis_.directories.back().path != directory.path) {
      analysis_.directories.push_back(std::move(directory));
      continue;
    }
    Directory& earlier = analysis_.directories.back();
    earlier.traffic += directory.traffic;
    earlier.waits += directory.waits;
    earlier.created |= directory.created;
    earlier.files += directory.files;
    earlier.listings += directory.listings;
    earlier.lookups += directory.lookups;
    earlier.failed_lookups += directory.failed_lookups;
    add_time(earlier.failed_lookup_time, directory.failed_lookup_time);
  }
}

void FileTracker::finish() {
  by_inode_ = {};
  settle_files();
  flows_.finish();
  footprint_.finish(analysis_);
  settle_directories();
  names_ = {};
  merge_files();
  for (File& file : analysis_.files) {
    rank_writers(file);
    if (!file.managed) continue;
    Analysis::Share& share = analysis_.by_role[static_cast<size_t>(file.role)];
    share.files += 1;
    share.size += file.size;
    share.traffic += file.traffic;
  }
}

}  // namespace sea::trace
