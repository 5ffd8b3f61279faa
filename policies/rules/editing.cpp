// TOML has several ways to write one key, and its parser keeps no comments. So each plausible edit is tried on the
// text, and the parser says which of them had the effect that is wanted and no other.
#include "policies/rules/editing.h"

#include <algorithm>
#include <tuple>

#include "support/error.h"

namespace sea::policy {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct Edit {
  size_t at;
  size_t length;
  std::string text;
};

bool means_the_same(const Policy& first, const Policy& second) {
  const auto settings = [](const Policy& policy) {
    return std::tie(policy.learned, policy.flush.delay, policy.flush.checkpoint, policy.prefetch.budget,
                    policy.prefetch.automatic);
  };
  const auto terms = [](const Rule& rule) {
    return std::tie(rule.pattern, rule.kind, rule.action, rule.prefetch, rule.expected_size, rule.early);
  };
  return settings(first) == settings(second) && std::ranges::equal(first.rules, second.rules, {}, terms, terms);
}

size_t line_start(std::string_view text, size_t at) { return at == 0 ? 0 : text.rfind('\n', at - 1) + 1; }

// For each use of the word, but in a line of comment: where it is, and where the next sign after it is.
std::vector<std::pair<size_t, size_t>> uses_of(std::string_view text, std::string_view word) {
  std::vector<std::pair<size_t, size_t>> uses;
  for (size_t at = text.find(word); at != kNowhere; at = text.find(word, at + 1)) {
    const size_t sign = text.find_first_not_of("\"' \t", at + word.size());
    if (sign != kNowhere && text[text.find_first_not_of(" \t", line_start(text, at))] != '#')
      uses.emplace_back(at, sign);
  }
  return uses;
}

size_t end_of_value(std::string_view text, size_t start) {
  const size_t opening = text.find_first_not_of("\"'", start);
  if (opening == start) return text.find_first_of(" \t\n,}#", start);
  return text.find_first_not_of("\"'", text.find_first_of("\"'", opening));
}

// Above the first rule and the comments that lead up to it.
size_t place_for_table(std::string_view text) {
  for (const auto& [at, sign] : uses_of(text, "rule")) {
    if (text[sign] != ']') continue;
    size_t place = line_start(text, at);
    while (place > 0 && text[line_start(text, place - 1)] == '#') place = line_start(text, place - 1);
    return place;
  }
  return kNowhere;
}

// `text` ends with a newline.
std::vector<Edit> plausible_edits(std::string_view text, const std::string& table, const std::string& key,
                                  const std::string& value) {
  const std::string setting = key + " = " + value;
  const std::string dotted_line = table + '.' + setting + '\n';
  const std::string whole_table = '[' + table + "]\n" + setting + '\n';
  std::vector<Edit> edits;
  for (const auto& [at, sign] : uses_of(text, key)) {
    const size_t start = text.find_first_not_of(" \t", sign + 1);
    if (text[sign] == '=') edits.push_back({start, end_of_value(text, start) - start, value});
  }
  for (const auto& [at, sign] : uses_of(text, table)) {
    if (text[sign] == ']') edits.push_back({text.find('\n', sign) + 1, 0, setting + '\n'});
    if (text[sign] == '.') edits.push_back({line_start(text, at), 0, dotted_line});
    const size_t brace = text.find_first_not_of(" \t", sign + 1);
    if (text[sign] != '=' || text[brace] != '{') continue;
    edits.push_back(
        {brace + 1, 0, ' ' + setting + (text[text.find_first_not_of(" \t", brace + 1)] == '}' ? " " : ",")});
  }
  if (const size_t place = place_for_table(text); place != kNowhere) edits.push_back({place, 0, whole_table + '\n'});
  edits.push_back({text.size(), 0, '\n' + whole_table});
  return edits;
}

Policy edited(const Policy& wanted, const std::string& table, const std::string& key, const std::string& value) {
  const std::string text = wanted.text.ends_with('\n') ? wanted.text : wanted.text + '\n';
  for (const Edit& edit : plausible_edits(text, table, key, value)) {
    try {
      Policy result = parse(std::string{text}.replace(edit.at, edit.length, edit.text), wanted.source_name);
      if (means_the_same(result, wanted)) return result;
    } catch (const Refusal&) {
      continue;
    }
  }
  throw Refusal{printable(wanted.source_name) + ": cannot set " + key + " in this file; under [" + table + "], write " +
                key + " = " + value};
}

}  // namespace

std::string written_duration(Nanoseconds duration) {
  return duration % kSecond == 0 ? std::to_string(duration / kSecond) + "s"
                                 : std::to_string(duration / kMillisecond) + "ms";
}

std::string written_size(int64_t bytes) {
  std::string_view units = " KMGT";
  for (; bytes != 0 && bytes % 1024 == 0 && units.size() > 1; bytes /= 1024) units.remove_prefix(1);
  return std::to_string(bytes).append(units.substr(0, units[0] == ' ' ? 0 : 1));
}

Policy with_delay(const Policy& policy, Nanoseconds delay) {
  Policy wanted = policy;
  wanted.flush.delay = delay / kMillisecond * kMillisecond;
  return edited(wanted, "flush", "delay", '"' + written_duration(delay) + '"');
}

Policy with_prefetch_budget(const Policy& policy, int64_t bytes) {
  Policy wanted = policy;
  wanted.prefetch.budget = bytes;
  return edited(wanted, "prefetch", "budget", '"' + written_size(bytes) + '"');
}

Policy with_automatic_prefetch(const Policy& policy, bool automatic) {
  Policy wanted = policy;
  wanted.prefetch.automatic = automatic;
  return edited(wanted, "prefetch", "automatic", automatic ? "true" : "false");
}

}  // namespace sea::policy
