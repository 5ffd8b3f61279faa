#include "trace/analysis/shared_use.h"

#include <algorithm>

#include "support/path.h"
#include "trace/analysis/sums.h"

namespace sea::trace {
namespace {

std::string_view directory_above(std::string_view path) {
  return path.substr(0, std::max<size_t>(path.size() - last_component(path).size(), 1) - 1);
}

bool was_created(const Analysis& analysis, std::string_view path) {
  const auto found = std::ranges::lower_bound(analysis.directories, path, {},
                                              [](const Directory& each) { return std::string_view{each.path}; });
  return found != analysis.directories.end() && found->path == path && found->created;
}

}  // namespace

SharedUse::SharedUse(const Analysis& analysis) : bases{analysis.beginning.bases} {
  measure_length(analysis);
  for (const Storage& storage : analysis.beginning.storage) {
    if (storage.is_network) add_mount(analysis, storage);
  }
  for (const Directory& directory : analysis.directories) {
    if (!analysis.is_shared(directory.path)) continue;
    if (std::ranges::none_of(bases, [&](const std::string& base) { return is_within(directory.path, base); })) {
      add_time(waits.other, directory.traffic.time);
      continue;
    }
    directories_.push_back(&directory);
    waits += directory.waits;
    slowest_directory = std::max(slowest_directory, directory.waits.small_kept);
    if (!directory.managed) add_time(added_time, directory.traffic.time);
  }
  // Sea fetches ahead for a job that reads, and does nothing for one that only walks a tree.
  const Nanoseconds with_reads = std::min(waits.searches, waits.small_reads);
  add_time(waits.small_reads, with_reads);
  add_time(waits.other, std::exchange(waits.searches, 0) - with_reads);
  for (const File& file : analysis.files)
    bytes_mapped += file.bytes_mapped > 0 && analysis.is_shared(file.path) ? file.bytes_mapped : 0;
}

// Spreads each process's times evenly over its life. Where several are busy at once, each has its share of that time.
void SharedUse::measure_length(const Analysis& analysis) {
  struct Change {
    Nanoseconds time;
    double busy;
    double in_storage;
    double awake;
  };
  std::vector<Change> changes;
  double storage_time = 0;
  for (const Process& process : analysis.processes) {
    const auto life = static_cast<double>(process.end - process.start);
    if (life <= 0) continue;
    const auto in_calls = static_cast<double>(std::max(process.system_time, process.traffic.time));
    const auto computing = static_cast<double>(process.user_time);
    // The time in calls has the waits for a core that fell within them.
    const double busy =
        in_calls + computing + static_cast<double>(process.cpu_wait) * computing / std::max(computing + in_calls, 1.0);
    const double awake = in_calls + computing + static_cast<double>(process.cpu_wait);
    const auto in_storage = static_cast<double>(process.storage_time);
    changes.push_back({process.start, busy / life, in_storage / life, awake / life});
    changes.push_back({process.end, -busy / life, -in_storage / life, -awake / life});
    storage_time += in_storage;
  }
  std::ranges::sort(changes, {}, &Change::time);
  double busy = 0;
  double in_storage = 0;
  double awake = 0;
  double awake_length = 0;
  double storage_length = 0;
  for (size_t index = 0; index + 1 < changes.size(); ++index) {
    busy += changes[index].busy;
    in_storage += changes[index].in_storage;
    const auto length = static_cast<double>(changes[index + 1].time - changes[index].time);
    awake += changes[index].awake;
    awake_length += length * std::clamp(awake, 0.0, 1.0);
    storage_length += length * in_storage / std::max(busy, 1.0);
  }
  length_per_time_ = std::clamp(storage_length / std::max(storage_time, 1.0), 0.0, 1.0);
  idle = std::max<Nanoseconds>(analysis.duration - static_cast<Nanoseconds>(awake_length), 0);
}

// Adds the deepest directory that holds nine tenths of the job's time on the mount, and that was there before the job.
void SharedUse::add_mount(const Analysis& analysis, const Storage& mount) {
  std::vector<const Directory*> used;
  Nanoseconds total = 0;
  Nanoseconds in_existing = 0;
  for (const Directory& directory : analysis.directories) {
    if (directory.managed || analysis.storage_of(directory.path) != &mount) continue;
    add_time(total, directory.traffic.time);
    if (directory.files + directory.listings == 0) continue;  // it may not exist, or only lead to the others
    used.push_back(&directory);
    add_time(in_existing, directory.traffic.time);
  }
  if (!is_noticeable(analysis, of_length(total))) return;
  std::string_view common;
  Nanoseconds passed = 0;
  for (const Directory* directory : used) {
    if (passed > in_existing - in_existing / 20) break;
    add_time(passed, directory->traffic.time);
    if (passed < in_existing / 20) continue;
    if (common.empty()) common = directory->path;
    while (common.size() > mount.path.size() && !is_within(directory->path, common)) common = directory_above(common);
  }
  while (common.size() > mount.path.size() && was_created(analysis, common)) common = directory_above(common);
  if (common.empty() || in_existing < total / 2) common = mount.path;
  std::erase_if(bases, [&](const std::string& base) { return is_within(base, common); });
  bases.emplace_back(common);
  added.emplace_back(common);
}

Nanoseconds SharedUse::of_length(Nanoseconds time) const {
  return static_cast<Nanoseconds>(static_cast<double>(time) * length_per_time_);
}

const Directory* SharedUse::busiest(Nanoseconds (*measure)(const Waits&)) const {
  const auto found =
      std::ranges::max_element(directories_, {}, [&](const Directory* each) { return measure(each->waits); });
  return found != directories_.end() && measure((*found)->waits) > 0 ? *found : nullptr;
}

}  // namespace sea::trace
