#include "policies/match/explanation.h"

#include "policies/rules/parse_error.h"
#include "support/text.h"
#include "support/units.h"

namespace sea::policy {

std::vector<uint32_t> matching_rules(std::span<const RuleWord> program, std::string_view path) {
  std::vector<uint32_t> places;
  rule_program::CompiledRule rule{};
  while (rule_program::take_rule(program, rule)) {
    if (rule_program::matches(rule.code, rule.header.suffix, path)) places.push_back(rule.header.rule);
  }
  return places;
}

std::string pattern_of(const Rule& rule) {
  return (rule.kind == PatternKind::glob ? "glob " : "regex ") + in_quotes(rule.pattern);
}

std::string effects_of(const Rule& rule) {
  if (rule.also != Also::nothing) return rule.also == Also::prefetch ? "also prefetch" : "also evict";
  return std::string{name_of(rule.action)} + (rule.prefetch ? ", prefetch" : "") + (rule.lazy ? " lazily" : "") +
         (rule.ranges.empty() ? "" : " " + counted(rule.ranges.size() / 2, "range")) +
         (rule.narrow ? ", narrow to float16" : "") + (rule.stable ? ", stable" : "") + (rule.early ? ", early" : "") +
         (rule.expected_size > 0 ? ", size " + format_size(rule.expected_size) : "");
}

std::string_view meaning_of(Action action) {
  switch (action) {
    case Action::flush:
      return "is written locally, and copied to the base soon after it is closed";
    case Action::move:
      return "is written locally, copied to the base soon after it is closed, and then evicted";
    case Action::defer:
      return "is written locally, and copied to the base at the end or when room runs out";
    case Action::scratch:
      return "is written locally, and is gone when the run ends";
    case Action::leave:
      return "is written locally, and is left in the tier when the run ends";
    case Action::pack:
      return "is written locally, and reaches the base in its directory's archive when the run ends";
    case Action::direct:
      return "is written to the base, as without Sea";
  }
  return {};
}

}  // namespace sea::policy
