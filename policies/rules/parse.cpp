// TOML to Policy.
#include <algorithm>
#include <array>
#include <optional>

#include "policies/match/compile.h"
#include "policies/rules/parse_error.h"
#include "policies/rules/policy.h"
#include "policies/rules/toml_text.h"
#include "support/error.h"
#include "support/units.h"

namespace sea::policy {
namespace {

using Words = std::span<const std::string_view>;

constexpr int64_t kVersion = 1;
constexpr std::array<std::string_view, 7> kActionNames{"flush",  "move",  "defer", "scratch",
                                                       "direct", "leave", "pack"};  // as Action
constexpr std::array<std::string_view, 2> kAlsoNames{"prefetch", "evict"};
constexpr std::array<std::string_view, 6> kTopKeys{"version", "learned", "flush", "prefetch", "limits", "rule"};
constexpr std::array<std::string_view, 2> kLimitKeys{"bandwidth", "requests"};
constexpr std::array<std::string_view, 2> kPrefetchKeys{"budget", "automatic"};
constexpr std::array<std::string_view, 2> kFlushKeys{"delay", "checkpoint"};
constexpr std::array<std::string_view, 11> kRuleKeys{"glob",   "regex",  "action", "prefetch", "size", "also",
                                                     "narrow", "ranges", "stable", "early",    "lazy"};

bool is_among(std::string_view word, Words words) { return std::ranges::find(words, word) != words.end(); }

std::string cure_for_key(std::string_view key, Words valid) {
  if (is_among(key, kLimitKeys)) return "put it under [limits]";
  if (is_among(key, kPrefetchKeys)) return "put it under [prefetch]";
  if (key == "version" || key == "learned") return "move it to the top of the file";
  if (is_among(key, kFlushKeys)) return "put it under [flush]";
  if (is_among(key, kRuleKeys)) return "put it under a [[rule]]";
  return suggestion(key, valid);
}

class PolicyReader {
 public:
  explicit PolicyReader(const std::string& source_name) { policy_.source_name = source_name; }

  Policy read(const toml::table& top) && {
    // First, since a later version's keys are not misspellings.
    if (const toml::node* version = top.get("version")) check_version(*version);
    check_keys(top, kTopKeys, "at the top level");
    if (const toml::node* flush = top.get("flush")) read_flush(*flush);
    if (const toml::node* learned = top.get("learned")) policy_.learned = truth_of(*learned, "learned");
    if (const toml::node* prefetch = top.get("prefetch")) read_prefetch(*prefetch);
    if (const toml::node* limits = top.get("limits")) read_limits(*limits);
    if (const toml::node* rules = top.get("rule")) read_rules(*rules);
    return std::move(policy_);
  }

 private:
  [[noreturn]] void refuse(const toml::node& node, const std::string& message) const {
    throw Refusal{located(policy_.source_name, line_of(node), message)};
  }
  void warn(const toml::node& node, const std::string& message) {
    policy_.warnings.push_back(located(policy_.source_name, line_of(node), message));
  }

  void check_version(const toml::node& node) const {
    const int64_t version = node.is_number() ? node.value_or(int64_t{0}) : 0;
    if (version < 1) refuse(node, "version must be a whole number from 1, without quotes; write version = 1");
    if (version > kVersion) {
      refuse(node, "the policy is version " + std::to_string(version) + ", and this Sea reads version " +
                       std::to_string(kVersion) + "; use a newer Sea");
    }
  }

  void check_keys(const toml::table& table, Words valid, const char* where) const {
    for (const auto& [key, value] : table) {
      if (is_among(key.str(), valid)) continue;
      refuse(value, "unknown key " + in_quotes(key.str()) + " " + where + "; " + cure_for_key(key.str(), valid));
    }
  }

  [[nodiscard]] const std::string& text_of(const toml::node& node, const std::string& key,
                                           std::string_view example) const {
    if (const auto* text = node.as_string()) return text->get();
    refuse(node, key + " must be one string in quotes; write it as in " + key + " = " + in_quotes(example));
  }

  [[nodiscard]] Nanoseconds duration_of(const toml::node& node, const std::string& key) const {
    if (node.is_number() && node.value<double>() == 0.0) return 0;
    const std::string& text = text_of(node, key, "5s");
    if (const auto duration = parse_duration(text)) return *duration;
    refuse(node, key + " " + in_quotes(text) + R"( is not a duration; write it as in "500ms", "1.5s", "2min" or "1h")");
  }

  [[nodiscard]] bool truth_of(const toml::node& node, const std::string& key) const {
    if (!node.is_boolean()) refuse(node, key + " must be true or false; write it without quotes");
    return node.value_or(false);
  }

  [[nodiscard]] int64_t size_of(const toml::node& node, const std::string& key) const {
    constexpr uint64_t kLargest = uint64_t{1} << 60;
    const std::string text = node.is_integer() ? std::to_string(node.value_or(int64_t{0})) : text_of(node, key, "512M");
    const bool per_second = key == "bandwidth" && text.ends_with("/s");
    const uint64_t size = parse_size(text.substr(0, text.size() - (per_second ? 2 : 0))).value_or(0);
    if (size > 0 && size <= kLargest) return static_cast<int64_t>(size);
    refuse(node, key + " " + in_quotes(text) + R"( is not a size above zero; write it as in "64K", "512M" or "1.5G")");
  }

  void read_prefetch(const toml::node& node) {
    const toml::table* table = node.as_table();
    if (table == nullptr)
      refuse(node, "here prefetch must be a table, [prefetch]; to fetch files, put prefetch = true under a [[rule]]");
    check_keys(*table, kPrefetchKeys, "in [prefetch]");
    if (const toml::node* budget = table->get("budget")) policy_.prefetch.budget = size_of(*budget, "budget");
    if (const toml::node* automatic = table->get("automatic"))
      policy_.prefetch.automatic = truth_of(*automatic, "automatic");
  }

  void read_limits(const toml::node& node) {
    const toml::table* table = node.as_table();
    if (table == nullptr) refuse(node, "limits must be a table; put its settings under [limits], in single brackets");
    check_keys(*table, kLimitKeys, "in [limits]");
    if (const toml::node* bandwidth = table->get("bandwidth")) {
      policy_.limits.bandwidth = size_of(*bandwidth, "bandwidth");
      if (policy_.limits.bandwidth < (64 << 10))
        refuse(*bandwidth, R"(bandwidth is in bytes a second, and at least 64K; write it as in "50M")");
    }
    if (const toml::node* requests = table->get("requests")) {
      policy_.limits.requests = requests->is_number() ? requests->value_or(int64_t{0}) : 0;
      if (policy_.limits.requests < 1)
        refuse(*requests, "requests must be a whole number from 1, without quotes; write it as in requests = 500");
    }
  }

  void read_flush(const toml::node& node) {
    const toml::table* table = node.as_table();
    if (table == nullptr) refuse(node, "flush must be a table; put its settings under [flush], in single brackets");
    check_keys(*table, kFlushKeys, "in [flush]");
    if (const toml::node* delay = table->get("delay")) policy_.flush.delay = duration_of(*delay, "delay");
    policy_.flush.delay_is_given = table->contains("delay");
    if (const toml::node* checkpoint = table->get("checkpoint")) {
      policy_.flush.checkpoint = duration_of(*checkpoint, "checkpoint");
      if (policy_.flush.checkpoint == 0) {
        refuse(*checkpoint, "checkpoint cannot be zero; to all but turn it off, write a long time such as \"1000h\"");
      }
    }
  }

  void read_rules(const toml::node& node) {
    const std::string not_a_rule = "rule must be a list of tables; start each rule with [[rule]], in double brackets";
    const toml::array* rules = node.as_array();
    if (rules == nullptr) refuse(node, not_a_rule);
    for (const toml::node& rule : *rules) {
      if (!rule.is_table()) refuse(rule, not_a_rule);
      if (policy_.rules.size() == kMaxRules) {
        refuse(rule, "there are more than " + counted(kMaxRules, "rule") + "; merge some with * or {a,b}");
      }
      policy_.rules.push_back(read_rule(*rule.as_table()));
    }
  }

  Rule read_rule(const toml::table& table) {
    check_keys(table, kRuleKeys, "in [[rule]]");
    Rule rule = read_pattern(table);
    if (const toml::node* also = table.get("also")) {
      if (table.size() > 2)
        refuse(*also, "a rule with `also` has only a pattern beside it; put the rest in a later rule");
      rule.also = read_also(*also);
      rule.prefetch = rule.also == Also::prefetch;
      return rule;
    }
    const toml::node* action = table.get("action");
    const toml::node* prefetch = table.get("prefetch");
    const toml::node* size = table.get("size");
    if (table.size() == 1) {
      refuse(table, "the rule has no action; add one, as in action = \"defer\"");
    }
    if (action != nullptr) rule.action = read_action(*action);
    if (prefetch != nullptr) rule.prefetch = truth_of(*prefetch, "prefetch");
    if (size != nullptr) rule.expected_size = size_of(*size, "size");
    if (rule.prefetch && rule.action == Action::direct)
      refuse(*prefetch, "a direct file is shared with other nodes, and cannot be prefetched; remove one of the two");
    if (rule.prefetch && rule.action == Action::pack)
      refuse(*prefetch,
             "an archive is unpacked when the job first looks inside, and cannot be prefetched; remove one of the two");
    if (const toml::node* narrow = table.get("narrow")) read_narrow(*narrow, rule);
    if (const toml::node* ranges = table.get("ranges")) read_ranges(*ranges, rule);
    if (const toml::node* stable = table.get("stable")) {
      rule.stable = truth_of(*stable, "stable");
      if (rule.stable && rule.action == Action::direct)
        refuse(*stable, "a direct file is shared with other nodes, and so is not stable; remove one of the two");
    }
    if (const toml::node* lazy = table.get("lazy")) {
      rule.lazy = truth_of(*lazy, "lazy");
      if (rule.lazy && !rule.prefetch) refuse(*lazy, "lazy says when to prefetch; add prefetch = true");
    }
    if (const toml::node* early = table.get("early")) {
      rule.early = truth_of(*early, "early");
      if (rule.early && rule.action != Action::flush && rule.action != Action::move)
        refuse(*early, "early shortens the delay before a flush, and action " + in_quotes(name_of(rule.action)) +
                           " has no such delay; remove one of the two");
    }
    return rule;
  }

  void read_narrow(const toml::node& node, Rule& rule) const {
    constexpr std::array<std::string_view, 1> kTypes{"float16"};
    const std::string& text = text_of(node, "narrow", "float16");
    if (!is_among(lower_case(text), kTypes))
      refuse(node, "narrow cannot be " + in_quotes(text) + "; " + suggestion(text, kTypes));
    if (!rule.only_changes_speed())
      refuse(node, "a file is narrowed as it is flushed, and action " + in_quotes(name_of(rule.action)) +
                       " flushes none; remove one of the two");
    rule.narrow = true;
  }

  void read_ranges(const toml::node& node, Rule& rule) const {
    const std::string cure = R"(; write them as in ranges = ["0-64K", "10M-12M"])";
    const toml::array* list = node.as_array();
    if (!rule.prefetch) refuse(node, "ranges says which parts to prefetch; add prefetch = true");
    if (list == nullptr || list->empty() || list->size() > kMaxRanges)
      refuse(node, "ranges must be a list of 1 to " + std::to_string(kMaxRanges) + " strings" + cure);
    std::multimap<RuleWord, RuleWord> sorted;
    for (const toml::node& each : *list) {
      const std::string text = each.value_or(std::string{});
      const size_t dash = std::min(text.find('-'), text.size());
      const auto start = parse_size(text.substr(0, dash));
      const auto end = parse_size(text.substr(std::min(dash + 1, text.size())));
      if (!start || !end || *start >= *end || *end > kFurthestRange)
        refuse(each, "the range " + in_quotes(text) + " is not a start and a later end, within 2T" + cure);
      sorted.emplace(*start >> 10, (*end + 1023) >> 10);
    }
    for (const auto& [start, end] : sorted) {
      if (rule.ranges.empty() || start > rule.ranges.back()) rule.ranges.insert(rule.ranges.end(), {start, end});
      rule.ranges.back() = std::max(rule.ranges.back(), end);
    }
  }

  Rule read_pattern(const toml::table& table) {
    const toml::node* glob = table.get("glob");
    const toml::node* regex = table.get("regex");
    if (glob == nullptr && regex == nullptr) refuse(table, "the rule has no pattern; add a glob or a regex");
    if (glob != nullptr && regex != nullptr) {
      refuse(line_of(*glob) > line_of(*regex) ? *glob : *regex,
             "the rule has both a glob and a regex; give each its own [[rule]]");
    }
    const toml::node& node = glob != nullptr ? *glob : *regex;
    const std::string& pattern = glob != nullptr ? text_of(node, "glob", "work/**") : text_of(node, "regex", "work/.*");
    if (pattern.starts_with(' ') || pattern.ends_with(' ')) {
      warn(node,
           "the pattern " + in_quotes(pattern) + " starts or ends with a space; remove it unless the name has one");
    }
    return {
        .pattern = pattern, .kind = glob != nullptr ? PatternKind::glob : PatternKind::regex, .line = line_of(node)};
  }

  [[nodiscard]] Also read_also(const toml::node& node) const {
    const std::string& text = text_of(node, "also", "evict");
    if (!is_among(lower_case(text), kAlsoNames))
      refuse(node, "also cannot be " + in_quotes(text) + "; " + suggestion(text, kAlsoNames));
    return lower_case(text) == "evict" ? Also::evict : Also::prefetch;
  }

  [[nodiscard]] Action read_action(const toml::node& node) const {
    const std::string& text = text_of(node, "action", "defer");
    const std::string word = lower_case(text);
    const auto* const known = std::ranges::find(kActionNames, word);
    if (known != kActionNames.end()) return static_cast<Action>(known - kActionNames.begin());
    if (word == "narrow") refuse(node, R"("narrow" is not an action; write narrow = "float16")");
    if (word == "stable") refuse(node, R"("stable" is not an action; write stable = true)");
    if (word == "prefetch") refuse(node, "\"prefetch\" is not an action; write prefetch = true");
    refuse(node, "unknown action " + in_quotes(text) + "; " + suggestion(text, kActionNames));
  }

  Policy policy_;
};

}  // namespace

Policy parse(std::string_view text, const std::string& source_name) {
  std::string prepared = prepare_source(text, source_name);
  Policy policy = PolicyReader{source_name}.read(parse_toml(prepared, source_name));
  policy.text = std::move(prepared);
  check_patterns(policy);
  return policy;
}

bool Policy::prefetches_automatically() const {
  return prefetch.automatic.value_or(learned || std::ranges::none_of(rules, &Rule::prefetch));
}

std::string_view name_of(Action action) { return kActionNames.at(static_cast<size_t>(action)); }

}  // namespace sea::policy
