#include "policies/lint/review.h"

#include <algorithm>
#include <set>

#include "policies/lint/shadowing.h"
#include "policies/match/explanation.h"
#include "policies/match/pattern.h"
#include "policies/rules/parse_error.h"
#include "support/error.h"
#include "support/units.h"

namespace sea::policy {
namespace {

// All that the jobs say of one rule.
struct Record {
  size_t unreachable_in = 0;  // jobs
  size_t traced_in = 0;       // jobs that have its variables
  bool is_undecided = false;
  bool decides = false;
  std::set<size_t> shadowed_by;
  std::set<size_t> beaten_by;  // on the traces' paths
  std::string lack;            // why a variable cannot be used
  uint64_t dropped_files = 0;
  uint64_t dropped_bytes = 0;
  std::string dropped_example;
};

std::vector<RuleWord> with_variables_as_names(const Rule& rule) {
  const auto translate = rule.kind == PatternKind::glob ? translate_glob : translate_regex;
  std::vector<RuleWord> program;
  translate(rule.pattern, [](const std::string& name) { return name; }).write_rule({.rule = 0}, program);
  return program;
}

class Reviewer {
 public:
  explicit Reviewer(const Policy& policy) : policy_{policy}, records_(policy.rules.size()) {}

  void add(const Evidence& job) {
    ++jobs_;
    std::vector<std::vector<RuleWord>> programs;
    std::vector<size_t> usable;
    for (const Rule& rule : policy_.rules) {
      const size_t place = programs.size();
      // It is never shadowed, and shadows nothing. Here it stands for a rule that matches no path.
      if (rule.also != Also::nothing) {
        programs.push_back(with_variables_as_names({.pattern = "^$", .kind = PatternKind::regex}));
        continue;
      }
      try {
        programs.push_back(compile({.rules = {rule}, .source_name = policy_.source_name}, job.variables));
        usable.push_back(place);
      } catch (const Refusal& refusal) {
        records_[place].lack = refusal.what();
        programs.push_back(with_variables_as_names(rule));
      }
    }
    const std::vector<Reach> verdicts = reach_of(programs);
    for (size_t place = 0; place < verdicts.size(); ++place) {
      const Reach& reach = verdicts[place];
      Record& record = records_[place];
      record.is_undecided |= reach.verdict == Reach::undecided;
      if (reach.verdict == Reach::shadowed || reach.verdict == Reach::impossible) ++record.unreachable_in;
      record.shadowed_by.insert(reach.shadowed_by.begin(), reach.shadowed_by.end());
    }
    if (job.is_traced) try_paths(job, programs, usable);
  }

  std::vector<Remark> finish() && {
    for (size_t place = 0; place < records_.size(); ++place) judge(policy_.rules[place], records_[place]);
    return std::move(remarks_);
  }

 private:
  void try_paths(const Evidence& job, const std::vector<std::vector<RuleWord>>& programs,
                 const std::vector<size_t>& usable) {
    const auto matches = [&](size_t place, const std::string& path) {
      return decision_for(programs[place], path).rule != Decision::kNoRule;
    };
    const auto first_match = [&](const std::string& path) {
      return std::ranges::find_if(usable, [&](size_t place) { return matches(place, path); });
    };
    for (const size_t place : usable) ++records_[place].traced_in;
    for (const std::string& path : job.paths) {
      const auto first = first_match(path);
      if (first == usable.end()) continue;
      records_[*first].decides = true;
      for (auto later = first + 1; later != usable.end(); ++later) {
        if (!records_[*later].decides && matches(*later, path)) records_[*later].beaten_by.insert(*first);
      }
    }
    for (const Evidence::File& file : job.kept) {
      const auto first = first_match(file.path);
      if (first == usable.end() || policy_.rules[*first].action != Action::scratch) continue;
      Record& record = records_[*first];
      if (record.dropped_files++ == 0) record.dropped_example = file.path;
      record.dropped_bytes += file.size;
    }
  }

  // "the rule on line 3", "the rules on lines 3, 7"
  [[nodiscard]] std::string rules_at(const std::set<size_t>& places) const {
    constexpr size_t kMostNamed = 5;
    std::string lines;
    size_t named = 0;
    for (const size_t place : places) {
      if (++named <= kMostNamed) lines += (named > 1 ? ", " : "") + std::to_string(policy_.rules[place].line);
    }
    return (named == 1 ? "the rule on line " : "the rules on lines ") + lines + (named > kMostNamed ? ", ..." : "");
  }

  void remark(const char* kind, bool is_warning, const Rule& rule, const std::string& text) {
    remarks_.push_back({kind, is_warning, rule.line, located(policy_.source_name, rule.line, pattern_of(rule) + text)});
  }

  void judge(const Rule& rule, const Record& record) {
    if (rule.also != Also::nothing) return;
    if (!record.lack.empty()) remarks_.push_back({"unset_variable", false, rule.line, record.lack});
    if (record.unreachable_in == jobs_ && record.shadowed_by.empty()) {
      remark("impossible", true, rule,
             " can match no path; write it from the base down, with single slashes between names");
    } else if (record.unreachable_in == jobs_) {
      remark("shadowed", true, rule,
             " never decides, since all that it matches goes to " + rules_at(record.shadowed_by) +
                 "; move it up, or remove it");
    } else if (!record.decides && !record.beaten_by.empty()) {
      remark("shadowed_in_trace", true, rule,
             " decides nothing in the trace, since all that it matches there goes to " + rules_at(record.beaten_by) +
                 "; move it up if it is meant for those files");
    } else if (!record.decides && record.traced_in > 0) {
      remark("unmatched", true, rule,
             " matches nothing in the trace; compare it with `sea report`, or remove it unless other jobs need it");
    } else if (!record.decides && record.is_undecided) {
      remark("undecided", false, rule, " is too intricate to compare with the rules above; name a trace to try it on");
    }
    if (record.dropped_files == 0) return;
    remark("drops_kept_files", true, rule,
           " is scratch, and would drop " + counted(record.dropped_files, "file") + " (" +
               format_size(record.dropped_bytes) + ") that the traced job kept, such as " +
               in_quotes(record.dropped_example) + "; put a flush rule above it for any that you need");
  }

  const Policy& policy_;
  std::vector<Record> records_;
  std::vector<Remark> remarks_;
  size_t jobs_ = 0;
};

}  // namespace

std::vector<Remark> review(const Policy& policy, const std::vector<Evidence>& jobs) {
  if (jobs.empty()) return {};
  Reviewer reviewer{policy};
  for (const Evidence& job : jobs) reviewer.add(job);
  return std::move(reviewer).finish();
}

}  // namespace sea::policy
