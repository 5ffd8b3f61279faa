#include "policies/learner/parameters.h"

#include <unordered_map>
#include <utility>

#include "policies/learner/characters.h"
#include "policies/rules/variables.h"
#include "support/path.h"

namespace sea::learner {
namespace {

// A longer command is a list of files that a shell expanded, in which a place means nothing.
constexpr size_t kMostArguments = 64;
constexpr size_t kMostParameters = 128;

bool is_identifier(std::string_view name) {
  return !name.empty() && !is_digit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return is_alphanumeric(c) || c == '_'; });
}

// The environment is full of counts and switches whose one character turns up in paths by chance.
bool sounds_like_a_choice(std::string_view name) {
  constexpr std::array<std::string_view, 9> kHints{"TASK_ID",     "INDEX",  "SUB",  "SES", "RUN",
                                                   "PARTICIPANT", "SAMPLE", "CASE", "SEED"};
  return name == "ID" ||
         std::ranges::any_of(kHints, [&](std::string_view hint) { return name.find(hint) != std::string_view::npos; });
}

// The end of a path that leads elsewhere, such as a program's, says nothing about the data.
bool basename_matters(const Job& job, std::string_view source, std::string_view basename) {
  return !source.starts_with('/') || std::ranges::any_of(basename, is_digit) ||
         std::ranges::any_of(job.bases, [&](const std::string& base) {
           return is_within(source, base) && source.size() > base.size() + 1;
         });
}

void list_candidates(Job& job) {
  const auto offer = [&](const std::string& name, std::string_view value) {
    while (value.starts_with("./")) value.remove_prefix(2);
    while (value.ends_with('/')) value.remove_suffix(1);
    if (value.starts_with('/') || value.starts_with('-') || std::ranges::none_of(value, is_alphanumeric)) return;
    if (job.parameters.size() < kMostParameters)
      job.parameters.push_back({name, std::string{value}, std::ranges::all_of(value, is_digit)});
  };
  const std::map<std::string, std::string>& environment = job.variables.environment;
  const auto offer_with_basename = [&](const std::string& name, const std::string& value) {
    offer(name, value);
    const auto basename = environment.find(std::string{policy::kBasenamePrefix} + name);
    if (basename != environment.end() && basename_matters(job, value, basename->second))
      offer(basename->first, basename->second);
  };
  const std::vector<std::string>& arguments = job.variables.arguments;
  for (size_t index = 1; index < arguments.size() && arguments.size() <= kMostArguments; ++index)
    offer_with_basename(std::to_string(index), arguments[index]);
  for (const auto& [name, value] : environment) {
    if (is_identifier(name) && !name.starts_with(policy::kBasenamePrefix) &&
        (value.size() > 1 || sounds_like_a_choice(name)))
      offer_with_basename(name, value);
  }
  std::ranges::stable_sort(job.parameters, std::greater{}, [](const Parameter& each) { return each.value.size(); });
}

// How the numbers after each label compare with one job's parameters.
class LabelCounts {
 public:
  explicit LabelCounts(const Job& job) : job_{&job} {}

  void count(const Name& name) {
    for (const Parameter& parameter : job_->parameters) {
      if (parameter.is_number) count(name, parameter, by_parameter_[parameter.name]);
    }
  }

  // Nothing if the job has no such label, or no such parameter.
  [[nodiscard]] std::optional<bool> agrees(const std::string& parameter, std::string_view label) const {
    const auto labels = by_parameter_.find(parameter);
    if (labels == by_parameter_.end()) return {};
    const auto found = labels->second.find(label);
    if (found == labels->second.end()) return {};
    return found->second.same > 2 * found->second.other;
  }

  // In "sub-01/ses-01", one trace cannot tell which is the argument, and the outer one is likelier.
  [[nodiscard]] std::vector<std::string_view> labels_of(const std::string& parameter, bool outermost_only) const {
    std::vector<std::string_view> labels;
    const auto found = by_parameter_.find(parameter);
    if (found == by_parameter_.end()) return labels;
    for (const auto& [label, count] : found->second) {
      if (count.same > 0 && !(outermost_only && count.is_inner && !count.is_outer)) labels.push_back(label);
    }
    return labels;
  }

 private:
  struct Count {
    uint64_t same = 0;
    uint64_t other = 0;
    bool is_outer = false;
    bool is_inner = false;
  };
  using Labels = std::unordered_map<std::string_view, Count>;

  static void count(const Name& name, const Parameter& parameter, Labels& labels) {
    bool met = false;
    for (size_t at = 0; at < name.path.size(); ++at) {
      const std::string_view digits = run_at(name.path, at, is_digit);
      if (digits.empty()) continue;
      Count& count = labels[label_before(name.path, at)];
      const bool same = spells(digits, parameter.value);
      // By bytes, since a job may read small files of every subject, as a BIDS indexer does.
      (same ? count.same : count.other) += 1 + (name.fate == Fate::skimmed ? 0 : name.size);
      if (same) (std::exchange(met, true) ? count.is_inner : count.is_outer) = true;
      at += digits.size();
    }
  }

  const Job* job_;
  std::map<std::string, Labels> by_parameter_;
};

bool varies(const std::vector<Job>& jobs, const Parameter& parameter) {
  return std::ranges::any_of(jobs, [&](const Job& job) {
    const auto other = std::ranges::find(job.parameters, parameter.name, &Parameter::name);
    return other != job.parameters.end() && other->value != parameter.value;
  });
}

}  // namespace

std::string_view label_before(std::string_view path, size_t at) {
  constexpr size_t kLongest = 32;
  const size_t earliest = at - std::min(at, kLongest);
  size_t start = at;
  while (start > earliest && !is_letter(path[start - 1])) --start;
  while (start > earliest && is_letter(path[start - 1])) --start;
  return path.substr(start, at - start);
}

bool spells(std::string_view digits, std::string_view value) {
  return digits.ends_with(value) && digits.find_first_not_of('0') >= digits.size() - value.size();
}

void find_parameters(Observations& seen) {
  std::vector<LabelCounts> counts;
  for (Job& job : seen.jobs) {
    list_candidates(job);
    counts.emplace_back(job);
  }
  for (const Name& name : seen.names) counts[name.job].count(name);
  for (size_t job = 0; job < seen.jobs.size(); ++job) {
    for (Parameter& parameter : seen.jobs[job].parameters) {
      for (const std::string_view label : counts[job].labels_of(parameter.name, !varies(seen.jobs, parameter))) {
        const auto allows = [&](const LabelCounts& each) { return each.agrees(parameter.name, label).value_or(true); };
        if (std::ranges::all_of(counts, allows)) parameter.labels.emplace(label);
      }
    }
  }
}

}  // namespace sea::learner
