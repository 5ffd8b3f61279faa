#include "policies/match/compile.h"

#include <algorithm>
#include <charconv>

#include "policies/match/pattern.h"
#include "policies/rules/parse_error.h"
#include "support/error.h"

namespace sea::policy {
namespace {

const std::string& argument(const std::string& digits, const Variables& variables) {
  size_t index = 0;
  const bool fits = std::from_chars(digits.data(), digits.data() + digits.size(), index).ec == std::errc{};
  if (fits && index < variables.arguments.size()) return variables.arguments[index];
  throw PatternError{"the command has no argument ${" + digits + "}; pass one, or count again: ${0} is the program"};
}

const std::string& environment_variable(const std::string& name, const Variables& variables) {
  const auto found = variables.environment.find(name);
  if (found != variables.environment.end()) return found->second;
  throw PatternError{"${" + name + "} is not set; export it before `sea run`"};
}

std::string value_of(const std::string& name, const Variables& variables) {
  const bool is_argument = name[0] >= '0' && name[0] <= '9';
  const std::string& value = is_argument ? argument(name, variables) : environment_variable(name, variables);
  // Otherwise "work/${SUBJECT}/**" could make scratch of every subject's work.
  if (value.find_first_not_of("./") == std::string::npos) {
    throw PatternError{"${" + name + "} is " + (value.empty() ? "empty" : in_quotes(value)) +
                       ", which could widen the rule; give it a name as its value"};
  }
  return value;
}

std::vector<RuleWord> translate(const Policy& policy, const Lookup& lookup, std::vector<std::string>* left_out) {
  std::vector<RuleWord> program;
  for (const Rule& rule : policy.rules) {
    const bool is_glob = rule.kind == PatternKind::glob;
    std::string values;  // shown with a parse error, which may lie in one of them
    const Lookup noting_lookup = [&](const std::string& name) {
      std::string value = lookup(name);
      const std::string note = " with ${" + name + "} = " + in_quotes(value);
      if (value != name && values.find(note) == std::string::npos) values += note;
      return value;
    };
    try {
      (is_glob ? translate_glob : translate_regex)(rule.pattern, noting_lookup)
          .write_rule({rule.action, rule.prefetch, static_cast<uint32_t>(&rule - policy.rules.data()),
                       rule.expected_size, Decision::kNoRule, rule.narrow, rule.stable, rule.early, rule.lazy},
                      program, rule.also, rule.ranges);
    } catch (const PatternError& parse_error) {
      const std::string message =
          located(policy.source_name, rule.line,
                  (is_glob ? "glob " : "regex ") + in_quotes(rule.pattern) + values + ": " + parse_error.what());
      if (left_out == nullptr) throw Refusal{message};
      left_out->push_back(message);
    }
    if (program.size() > kMaxProgramWords) {
      throw Refusal{located(policy.source_name, rule.line,
                            "the rules up to here need more than " + counted(kMaxProgramWords, "state") +
                                "; use fewer or simpler patterns")};
    }
  }
  return program;
}

}  // namespace

void check_patterns(const Policy& policy) {
  // Each variable stands for its own name.
  translate(
      policy, [](const std::string& name) { return name; }, nullptr);
}

std::vector<RuleWord> compile(const Policy& policy, const Variables& variables, std::vector<std::string>* left_out) {
  std::vector<std::string> unheard;
  // Without an earlier rule, a later one that drops files could match more than its author meant.
  const bool lenient = policy.learned && std::ranges::all_of(policy.rules, &Rule::only_changes_speed);
  return translate(
      policy, [&](const std::string& name) { return value_of(name, variables); },
      !lenient              ? nullptr
      : left_out != nullptr ? left_out
                            : &unheard);
}

}  // namespace sea::policy
