#include "run/resources/memory.h"

#include <algorithm>

#include "launch/control_groups.h"
#include "launch/node.h"
#include "support/files.h"

namespace sea::run {
namespace {

constexpr int64_t kNoLimit = int64_t{1} << 60;

int64_t number_in(const std::string& text, int64_t otherwise) {
  char* end = nullptr;
  const int64_t value = std::strtoll(text.c_str(), &end, 10);
  return end != text.c_str() && value >= 0 ? value : otherwise;
}

void add_group(const std::string& directory, bool version_two, std::vector<MemoryLimit>& limits) {
  const auto read = [&](const char* name) { return read_file(directory + '/' + name).value_or(""); };
  const int64_t limit =
      version_two ? std::min(number_in(read("memory.max"), kNoLimit), number_in(read("memory.high"), kNoLimit))
                  : number_in(read("memory.limit_in_bytes"), kNoLimit);
  if (limit >= kNoLimit) return;
  const std::string statistics = read("memory.stat");
  const std::string prefix = version_two ? "" : "total_";
  const int64_t reclaimable = field_of(statistics, prefix + "active_file") +
                              field_of(statistics, prefix + "inactive_file") + field_of(statistics, "slab_reclaimable");
  const int64_t usage = number_in(read(version_two ? "memory.current" : "memory.usage_in_bytes"), 0);
  limits.push_back({version_two ? "cgroup v2" : "cgroup v1", limit, std::max<int64_t>(usage - reclaimable, 0)});
}

}  // namespace

int64_t field_of(const std::string& text, const std::string& name) {
  const std::string lines = '\n' + text;
  const size_t at = std::min(lines.find('\n' + name + ' '), lines.find('\n' + name + '\t'));
  return at != std::string::npos ? number_in(text.substr(at + name.size(), 40), 0) : 0;
}

Request slurm_request() {
  constexpr int64_t kMost = int64_t{1} << 30;
  const auto read = [&](const char* name, int64_t otherwise) {
    return std::min(number_in(variable(name), otherwise), kMost);
  };
  const int64_t cpus = read("SLURM_CPUS_ON_NODE", read("SLURM_CPUS_PER_TASK", 0));
  int64_t mebibytes = read("SLURM_MEM_PER_NODE", 0);
  if (mebibytes == 0) mebibytes = std::min(read("SLURM_MEM_PER_CPU", 0) * std::max<int64_t>(cpus, 1), kMost);
  return {mebibytes << 20, cpus};
}

std::vector<MemoryLimit> memory_limits(int64_t held_by_run) {
  const std::string root = variable("SEA_SYSTEM_ROOT");
  std::vector<MemoryLimit> limits;
  const std::string node = read_file(root + "/proc/meminfo").value_or("");
  if (const int64_t total = field_of(node, "MemTotal:") << 10)
    limits.push_back({"the node", total, total - (field_of(node, "MemAvailable:") << 10), false});
  for (const ControlGroup& group : control_groups("memory")) add_group(group.directory, group.version_two, limits);
  // Where Slurm has no control groups, it polls and kills all the same.
  if (const int64_t requested = slurm_request().memory) limits.push_back({"Slurm", requested, held_by_run});
  return limits;
}

int64_t default_memory_budget(const std::vector<MemoryLimit>& limits) {
  // A job asks for the memory that it means to use, and is killed if that is not there when it wants it.
  int64_t budget = kNoLimit;
  for (const MemoryLimit& limit : limits) budget = std::min(budget, limit.spare() / (limit.kills ? 4 : 2));
  return std::max<int64_t>(budget, 0);
}

int64_t predicted_memory_budget(const std::vector<MemoryLimit>& limits, int64_t job_bound) {
  int64_t budget = kNoLimit;
  for (const MemoryLimit& limit : limits) {
    // A little even if the bound is past the limit, since small files gain the most.
    const int64_t left = std::max(limit.spare() - limit.limit / 16 - job_bound, limit.spare() / 32);
    budget = std::min({budget, left, limit.kills ? kNoLimit : limit.spare() / 2});
  }
  return std::max<int64_t>(budget, 0);
}

int64_t affordable_budget(const std::vector<MemoryLimit>& limits, int64_t used, bool sized_with_knowledge) {
  int64_t budget = kNoLimit;
  for (const MemoryLimit& limit : limits) {
    const int64_t reserve = limit.limit / (sized_with_knowledge || !limit.kills ? 16 : 4);
    const int64_t beyond_reserve = limit.spare() - reserve;
    // Half, because other runs see the same spare memory. What is owed is owed in full.
    budget = std::min(budget, used + (beyond_reserve > 0 ? beyond_reserve / 2 : beyond_reserve));
  }
  return std::max<int64_t>(budget, 0);
}

}  // namespace sea::run
