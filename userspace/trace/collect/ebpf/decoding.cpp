#include "trace/collect/ebpf/decoding.h"

#include <sys/sysmacros.h>

#include "bpf/shared.h"
#include "trace/collect/ebpf/survivors.h"
#include "trace/collect/path_calls.h"

namespace sea::trace::ebpf {
namespace {

static_assert(kTinyTransfer == kTinyCall);

Nanoseconds nanoseconds(__u64 time) { return static_cast<Nanoseconds>(time); }

std::string_view take(std::string_view& bytes, size_t count) {
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(taken.size());
  return taken;
}

template <class Record>
Record take(std::string_view& bytes) {
  return read_as<Record>(take(bytes, sizeof(Record)));
}

Inode inode_of(const FileIdentity& file) {
  constexpr unsigned kMinorBits = 20;
  return {makedev(file.device >> kMinorBits, file.device & ((1U << kMinorBits) - 1)), file.inode};
}

// Empty for the root.
std::string join_components(std::string_view last_to_first) {
  std::string path;
  path.reserve(last_to_first.size());
  while (!last_to_first.empty()) {
    last_to_first.remove_suffix(1);
    const size_t start = last_to_first.rfind('\0') + 1;
    path.append("/").append(last_to_first.substr(start));
    last_to_first = last_to_first.substr(0, start);
  }
  return path;
}

std::string_view take_name(std::string_view& text, PathSizes sizes) {
  const std::string_view name = take(text, sizes.name);
  return name.substr(0, name.find('\0'));
}

std::string take_path(std::string_view& text, PathSizes sizes) {
  const std::string_view name = take_name(text, sizes);
  std::string path = join_components(take(text, sizes.directory));
  if (name.empty() ? path.empty() : !name.starts_with('/')) path += '/';
  return path.append(name);
}

Fork decode_fork(std::string_view bytes) {
  const auto record = take<ForkRecord>(bytes);
  return {nanoseconds(record.time), record.process, record.parent};
}

Exec decode_exec(std::string_view bytes) {
  const auto record = take<ExecRecord>(bytes);
  Exec exec{nanoseconds(record.time), record.process, {}, record.input_is_pipe != 0, record.unseen != 0};
  for (; !bytes.empty(); take(bytes, 1)) exec.arguments.emplace_back(take(bytes, bytes.find('\0')));
  return exec;
}

Exit decode_exit(std::string_view bytes) {
  const auto record = take<ExitRecord>(bytes);
  const CpuTimes& times = record.times;
  const double system_share =
      times.system == 0 ? 0 : static_cast<double>(times.system) / static_cast<double>(times.user + times.system);
  const auto system_time = static_cast<Nanoseconds>(static_cast<double>(times.running) * system_share);
  Exit exit{.time = nanoseconds(record.time),
            .process = record.process,
            .status = record.status,
            .user_time = std::max<Nanoseconds>(nanoseconds(times.running) - system_time, 0),
            .system_time = system_time,
            .cpu_wait = nanoseconds(times.waiting),
            .mutex_wait = nanoseconds(record.mutex_wait),
            .peak_memory = record.peak_memory,
            .threads = record.threads};
  if (record.time == 0) describe_survivor(exit);
  return exit;
}

Open decode_open(std::string_view bytes) {
  const auto record = take<OpenRecord>(bytes);
  const uint32_t access = record.flags & O_ACCMODE;
  const auto flag = [](bool holds, Open::Flag which) { return holds ? uint32_t{which} : 0; };
  const uint32_t flags =
      flag(access != O_WRONLY, Open::reads) | flag(access != O_RDONLY, Open::writes) |
      flag(record.created != 0, Open::created) | flag((record.flags & O_TRUNC) != 0, Open::truncates) |
      flag((record.flags & O_APPEND) != 0, Open::appends) | flag(record.inherited != 0, Open::inherited) |
      flag(record.unnamed != 0, Open::unnamed) | flag(record.route == kAroundView, Open::around_view);
  const std::string_view shown = record.route == kThroughView ? take(bytes, bytes.find('\0') + 1) : "";
  Open open{nanoseconds(record.time),
            nanoseconds(record.duration),
            record.file.process,
            inode_of(record.file),
            flags,
            record.size,
            join_components(bytes)};
  if (!shown.empty()) open.real_path = std::exchange(open.path, shown.substr(0, shown.size() - 1));
  return open;
}

Transfers transfers_of(const TransferSums& sums) {
  return {sums.bytes, sums.calls, sums.tiny_calls, sums.jumps, nanoseconds(sums.time)};
}

std::vector<Range> ranges_of(const UseRecord& record) {
  std::vector<Range> ranges;
  for (size_t index = 0; index < std::min<size_t>(record.range_count, kMostRanges); ++index)
    ranges.push_back({record.ranges[index].start, record.ranges[index].end});
  if (record.ranges_incomplete != 0) ranges.push_back({0, record.size});
  std::sort(ranges.begin(), ranges.end(), [](const Range& a, const Range& b) { return a.start < b.start; });
  std::vector<Range> joined;
  for (const Range& range : ranges) {
    if (joined.empty() || range.start > joined.back().end) joined.push_back(range);
    joined.back().end = std::max(joined.back().end, range.end);
  }
  return joined;
}

Use decode_use(std::string_view bytes) {
  const auto record = take<UseRecord>(bytes);
  return {.first_time = nanoseconds(record.first_time),
          .last_time = nanoseconds(record.last_time),
          .process = record.file.process,
          .inode = inode_of(record.file),
          .read = transfers_of(record.read),
          .written = transfers_of(record.written),
          .mapped_to_read = record.mapped_to_read,
          .mapped_to_write = record.mapped_to_write,
          .other_calls = record.other_calls,
          .other_time = nanoseconds(record.other_time),
          .lock_wait = nanoseconds(record.lock_wait),
          .size = record.size,
          .ranges_read = ranges_of(record),
          .allocated = record.allocated};
}

Growth decode_growth(std::string_view bytes) {
  const auto record = take<GrowthRecord>(bytes);
  return {nanoseconds(record.time), record.file.process, inode_of(record.file), record.size,
          record.allocated,         record.written,      record.mapped_to_write};
}

PathCall decode_path_call(std::string_view bytes) {
  const auto record = take<PathRecord>(bytes);
  const PathCall::Kind kind = path_call_kind(static_cast<syscalls::Kind>(record.kind), record.flags);
  PathCall call{nanoseconds(record.time), nanoseconds(record.duration), record.process, kind, record.error};
  call.path = take_path(bytes, record.subject);
  // The other way to link such a file, and the one that the analysis knows.
  if (record.subject_is_unnamed != 0) call.path = "/proc/self/fd";
  call.around_view = record.route == kAroundView;
  if (call.kind == PathCall::symlink) {
    call.target = take_name(bytes, record.target);
  } else if (record.target.name > 0) {
    call.target = take_path(bytes, record.target);
  }
  return call;
}

Use decode_page_miss(std::string_view bytes) {
  const auto record = take<PageMissRecord>(bytes);
  return {.first_time = nanoseconds(record.time),
          .last_time = nanoseconds(record.time),
          .process = record.file.process,
          .inode = inode_of(record.file),
          .ranges_read = {{record.first_page.start, record.first_page.end}},
          .page_misses = 1};
}

}  // namespace

std::optional<Event> decode(std::string_view record) {
  switch (read_as<RecordHeader>(record).type) {
    case kForkRecord:
      return decode_fork(record);
    case kExecRecord:
      return decode_exec(record);
    case kExitRecord:
      return decode_exit(record);
    case kOpenRecord:
      return decode_open(record);
    case kUseRecord:
      return decode_use(record);
    case kPathRecord:
      return decode_path_call(record);
    case kPageMissRecord:
      return decode_page_miss(record);
    case kGrowthRecord:
      return decode_growth(record);
    case kLostRecord:
      return Lost{read_as<LostRecord>(record).count};
    default:
      return {};
  }
}

}  // namespace sea::trace::ebpf
