#include "cli/base_survey.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <unordered_map>

#include "support/path.h"

namespace sea::cli {
namespace {

using simulator::Entry;
using simulator::kNone;

constexpr Nanoseconds kTimeout = 5 * kSecond;
constexpr size_t kMostAdded = 200'000;

class Survey {
 public:
  Survey(simulator::Workload& workload, std::span<const RuleWord> rules) : workload_{workload} {
    for (rule_program::CompiledRule rule{}; rule_program::take_rule(rules, rule);) {
      if (rule.header.prefetch != 0) prefetching_.push_back(rule);
    }
    for (uint32_t index = 0; index < workload.entries.size(); ++index) {
      const Entry& entry = workload.entries[index];
      const uint32_t directory = path_of(index).directory;
      if (directory == kNone && could_prefetch_below("")) visit(index);
      if (directory != kNone && entry.existed && entry.is_read) visit(directory);
      known_[directory].push_back(index);
      const uint32_t last_directory = workload.paths[entry.last_path].directory;
      if (last_directory != directory) known_[last_directory].push_back(index);
    }
  }

  bool run() {
    bool is_whole = true;
    for (; !pending_.empty(); pending_.pop_front()) is_whole &= look_in(pending_.front());
    return is_whole;
  }

 private:
  [[nodiscard]] const simulator::Path& path_of(uint32_t entry) const {
    return workload_.paths[workload_.entries[entry].first_path];
  }
  [[nodiscard]] bool could_prefetch_below(const std::string& prefix) const {
    return std::ranges::any_of(prefetching_, [&](const rule_program::CompiledRule& rule) {
      return rule_program::Matcher{rule.code, 0}.accepts(prefix, true, true);
    });
  }
  void visit(uint32_t directory) {
    is_visited_.resize(workload_.entries.size());
    if (!is_visited_[directory]) pending_.push_back(directory);
    is_visited_[directory] = true;
  }

  std::unordered_map<std::string, uint32_t> names_in(uint32_t directory) {
    std::unordered_map<std::string, uint32_t> names;
    for (const uint32_t index : known_[directory]) {
      for (const uint32_t path : {workload_.entries[index].first_path, workload_.entries[index].last_path}) {
        if (workload_.paths[path].directory == directory)
          names.emplace(last_component(workload_.paths[path].text), index);
      }
    }
    return names;
  }

  bool look_in(uint32_t directory) {
    uint32_t base = directory;
    while (path_of(base).directory != kNone) base = path_of(base).directory;
    const std::string prefix = directory == base ? "" : path_of(directory).text + '/';
    const std::unordered_map<std::string, uint32_t> known = names_in(directory);
    std::error_code error;
    std::filesystem::directory_iterator found{workload_.beginning.bases[base] + '/' + prefix, error};
    for (; !error && found != std::filesystem::directory_iterator{}; found.increment(error)) {
      if (added_ == kMostAdded || sys::now() > deadline_) return false;
      const std::string name = found->path().filename();
      const auto traced = known.find(name);
      added_ += traced == known.end() ? 1 : 0;
      const uint32_t index = traced != known.end() ? traced->second : workload_.add_entry(directory, prefix + name);
      Entry& entry = workload_.entries[index];
      if (traced == known.end()) entry.existed = entry.remains = true;
      struct stat status {};
      if (entry.existed && entry.type == Entry::unknown && sys::stat(AT_FDCWD, found->path().c_str(), status) == 0) {
        entry.type = S_ISDIR(status.st_mode) ? Entry::directory : S_ISREG(status.st_mode) ? Entry::file : entry.type;
        entry.size = std::min<int64_t>(status.st_size, simulator::kLargestFile);
      }
      if (entry.existed && entry.type == Entry::directory && could_prefetch_below(prefix + name + '/')) visit(index);
    }
    return !error;
  }

  simulator::Workload& workload_;
  std::vector<rule_program::CompiledRule> prefetching_;
  std::unordered_map<uint32_t, std::vector<uint32_t>> known_;  // by directory
  std::deque<uint32_t> pending_;
  std::vector<bool> is_visited_;
  size_t added_ = 0;
  Nanoseconds deadline_ = sys::now() + kTimeout;
};

}  // namespace

bool survey_bases(simulator::Workload& workload, std::span<const RuleWord> rules) {
  return Survey{workload, rules}.run();
}

}  // namespace sea::cli
