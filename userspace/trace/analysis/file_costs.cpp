// What `sea run` would do about the calls on one file. The sizes are those of docs/prefetching.md and docs/updates.md.
#include <algorithm>

#include "trace/analysis/file_tracker.h"

namespace sea::trace {
namespace {

constexpr uint64_t kSmallFile = 256 << 10;
constexpr uint64_t kLargestReopened = 8 << 20;
constexpr uint64_t kLargestStable = 32 << 20;
constexpr uint32_t kOpensOnBase = 8;

bool is_software(std::string_view path) {
  const std::string_view name = last_component(path);
  constexpr std::array kSuffixes{".py", ".pyc", ".so", ".jl", ".ji", ".jar", ".rdb", ".rdx", ".pm"};
  return name.find(".so.") != std::string_view::npos ||
         std::ranges::any_of(kSuffixes, [&](const char* suffix) { return name.ends_with(suffix); });
}

Nanoseconds share_of(Nanoseconds time, uint64_t part, uint64_t whole) {
  return part >= whole ? time
                       : static_cast<Nanoseconds>(static_cast<double>(time) * static_cast<double>(part) /
                                                  static_cast<double>(whole));
}

}  // namespace

Waits FileTracker::waits_of(const File& file, const Life& life) {
  Waits waits;
  Nanoseconds rest = file.traffic.time;
  const auto take = [&](Nanoseconds time) {
    time = std::min(time, rest);
    rest -= time;
    return time;
  };
  const bool is_read_in_full = file.distinct_bytes_read() >= file.size / 2;
  if (!life.written) {
    waits.other = take(life.change_time);
    if (file.size > kSmallFile) {
      (is_read_in_full ? waits.large_reads : waits.other) += take(life.first_read_time);
      (is_read_in_full ? waits.repeats : waits.other) += take(life.later_read_time);
    }
    waits.small_reads = rest;
    if (is_software(file.path)) waits.software = waits.small_reads + waits.large_reads;
    return waits;
  }
  if (!life.emptied && life.opened_to_change) {
    const bool becomes_local = !life.needs_base && file.size <= kLargestReopened;
    const Nanoseconds on_base = take(becomes_local ? share_of(rest, kOpensOnBase, file.opens) : rest);
    (file.size <= kLargestStable || is_read_in_full ? waits.in_place : waits.other) = on_base;
  }
  waits.own_files = rest;
  if (life.deleted_at != kNotEver) return waits;
  const Nanoseconds data = life.size > kSmallFile ? take(life.write_time) : 0;
  waits.large_kept = share_of(data, life.size, file.traffic.bytes_written);
  waits.small_kept = share_of(rest, 1, file.opens);
  return waits;
}

Traffic FileTracker::avoidable_of(const File& file, const Life& life, const Waits& waits) {
  const Traffic& traffic = file.traffic;
  if (!life.written) {
    const uint64_t read = traffic.bytes_read - traffic.mapped_to_read;
    const bool is_kept = file.size <= kSmallFile || file.distinct_bytes_read() >= file.size / 2;
    return {is_kept ? read - std::min(read, file.size) : 0, 0, 0, waits.repeats};
  }
  if (waits.own_files == 0 && !life.emptied && life.opened_to_change) return {};
  // What is kept must still be sent once, though the job does not wait for it.
  const uint64_t sent = life.deleted_at != kNotEver ? 0 : std::min(life.size, traffic.bytes_written);
  const uint64_t read = std::min(life.bytes_read_back, traffic.bytes_read);
  const uint64_t written = traffic.bytes_written - sent;
  return {read,
          written,
          traffic.calls,
          waits.own_files,
          std::min(read, traffic.mapped_to_read),
          std::min(written, traffic.mapped_to_write)};
}

}  // namespace sea::trace
