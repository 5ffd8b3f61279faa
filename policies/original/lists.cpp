#include "policies/original/lists.h"

#include <algorithm>
#include <cctype>

#include "policies/rules/parse_error.h"
#include "support/error.h"
#include "support/path.h"

namespace sea::policy::original {
namespace {

// What a line meant to `grep -E`, which the original ran on it with the tier's path and a slash in front.
struct Expression {
  std::string regex;    // in the stricter syntax of policy files; empty if it never matched
  std::string warning;  // "cause; cure"
};

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// The length of the [set] that `text` starts with.
size_t set_length(std::string_view text) {
  size_t at = text.starts_with("[^") ? 2 : 1;
  if (text.substr(at).starts_with(']')) ++at;
  for (; at < text.size() && text[at] != ']'; ++at) {
    if (text.substr(at).starts_with("[:")) at = std::min(text.find(":]", at), text.size()) + 1;
  }
  return std::min(at + 1, text.size());
}

std::string_view escape_in_our_syntax(std::string_view escape) {
  if (escape == "\\w") return "[[:alnum:]_]";
  if (escape == "\\W") return "[^[:alnum:]_]";
  if (escape == "\\s") return "[[:space:]]";
  return escape == "\\S" ? "[^[:space:]]" : escape;
}

bool starts_with_choice(std::string_view text) {
  const std::string_view inside = text.substr(0, text.find('}'));
  return text[0] == '{' && inside.find(',') != std::string_view::npos &&
         inside.find_first_not_of("{0123456789,") != std::string_view::npos;
}

Expression never_matches(const std::string& why) { return {"", "never matches, and is ignored: " + why}; }

Expression read_rest(std::string_view text, Expression expression) {
  std::string& regex = expression.regex;
  for (bool after_plain = false; !text.empty();) {
    size_t length = 1;
    if (text.starts_with("/**/")) {
      regex += "/+";
      length = 4;
    } else if (text[0] == '*' || text[0] == '+' || text[0] == '?') {
      // A repeat of a repeat is one repeat.
      length = std::min(text.find_first_not_of("*+?"), text.size());
      regex += text.find_first_not_of(text[0]) < length ? '*' : text[0];
      if (text[0] == '*' && after_plain && expression.warning.empty())
        expression.warning = "looks like a glob, but its * only repeats the character before it; write .* for any text";
    } else if (starts_with_choice(text)) {
      return never_matches("{a,b} belongs to globs; write (a|b)");
    } else if (text[0] == '$' && text.size() > 1 && (text[1] == '{' || is_name_character(text[1]))) {
      return never_matches("lists have no variables; write the value");
    } else {
      length = text[0] == '[' ? set_length(text) : text[0] == '\\' ? std::min<size_t>(2, text.size()) : 1;
      regex += escape_in_our_syntax(text.substr(0, length));
    }
    after_plain = length == 1 && (is_name_character(text[0]) || text[0] == '-' || text[0] == '/');
    text.remove_prefix(length);
  }
  return expression;
}

Expression read_expression(std::string_view text) {
  if (text.starts_with('/') || text.starts_with("^/") || text.starts_with("\\./"))
    return never_matches("paths are relative to the base; remove what comes before the first name");
  if (text.ends_with('/') && text.find('|') == std::string_view::npos)
    return never_matches("lists match files; add .* for all in a directory");
  if (text.starts_with("./")) return read_rest(text, {"", "starts with any one character and a slash; remove the ./"});
  if (!text.starts_with('*')) return read_rest(text, {});
  // These stars repeated the slash in front of the line.
  text.remove_prefix(std::min(text.find_first_not_of('*'), text.size()));
  const bool matches_at_top = text.starts_with('/') || text.starts_with(".*");
  if (text.starts_with('/')) text.remove_prefix(1);
  if (!matches_at_top || text.empty() || text[0] == '*')
    return never_matches("it is a glob, and lists hold regular expressions; write .* for any text, as in .*\\.nii");
  return read_rest(text, {"", "looks like a glob, but its first * matches nothing; write .* for any text"});
}

class ListTranslator {
 public:
  void add_list(const Source& list, Rule rule) {
    for (const Line& line : lines_of(list)) {
      if (line.text == "#" || line.text.starts_with("# ")) continue;
      const Expression expression = read_expression(line.text);
      if (!expression.warning.empty())
        result_.policy.warnings.push_back(
            located(list.name, line.number, in_quotes(line.text) + " " + expression.warning));
      if (expression.regex.empty()) continue;
      rule.kind = PatternKind::regex;
      rule.pattern = expression.regex;
      rule.line = line.number;
      check(rule, list.name);
      add(rule, std::string{last_component(list.name)} + ":" + std::to_string(line.number));
    }
  }

  void add(const Rule& rule, const std::string& origin) {
    result_.policy.rules.push_back(rule);
    result_.origins.push_back(origin);
  }

  ListPolicy result() && { return std::move(result_); }

 private:
  // One at a time, so that a parse error names the right file.
  void check(const Rule& rule, const std::string& file) {
    constexpr size_t kWordsForLastRule = 16;
    words_ += compile({.rules = {rule}, .source_name = file}, {}).size();
    if (words_ + kWordsForLastRule > kMaxProgramWords) {
      throw Refusal{located(file, rule.line,
                            "the lists up to here need more than " + counted(kMaxProgramWords, "state") +
                                "; use fewer or simpler expressions")};
    }
  }

  ListPolicy result_;
  size_t words_ = 0;
};

std::string toml_string(const std::string& text) {
  if (text.find('\'') == std::string::npos) return '\'' + text + '\'';
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
  return quoted + '"';
}

std::string toml_size(int64_t bytes) {
  std::string_view units = "KMGT";
  std::string unit;
  for (; !units.empty() && bytes % 1024 == 0; bytes /= 1024, units.remove_prefix(1)) unit = units[0];
  return '"' + std::to_string(bytes) + unit + '"';
}

}  // namespace

ListPolicy translate_lists(const Lists& lists, int64_t room_for_new_file) {
  ListTranslator translator;
  translator.add_list(lists.prefetch, {.prefetch = true, .also = Also::prefetch});
  translator.add_list(lists.evict, {.also = Also::evict});
  translator.add_list(lists.flush, {.action = Action::flush, .expected_size = room_for_new_file});
  translator.add({.pattern = "**", .action = Action::leave, .expected_size = room_for_new_file}, "every other file");
  return std::move(translator).result();
}

std::string policy_text(const ListPolicy& translated) {
  std::string text =
      "# Imported from a set-up for the original Sea.\n"
      "# also = \"evict\" turns a later rule's \"flush\" into \"move\", and its \"leave\" into \"scratch\".\n"
      "# \"leave\" keeps a file in its tier and never saves it on the base. size is max_fs x n_threads.\n"
      "version = 1\n";
  if (!translated.policy.warnings.empty()) text += '\n';
  for (const std::string& warning : translated.policy.warnings) text += "# " + warning + '\n';
  for (size_t index = 0; index < translated.origins.size(); ++index) {
    const Rule& rule = translated.policy.rules[index];
    text += "\n[[rule]]  # " + translated.origins[index] + '\n';
    text += (rule.kind == PatternKind::glob ? "glob = " : "regex = ") + toml_string(rule.pattern) + '\n';
    if (rule.also == Also::nothing) {
      text.append("action = \"").append(name_of(rule.action)).append("\"\n");
    } else {
      text += rule.also == Also::evict ? "also = \"evict\"\n" : "also = \"prefetch\"\n";
    }
    if (rule.expected_size > 0) text += "size = " + toml_size(rule.expected_size) + '\n';
  }
  return text;
}

}  // namespace sea::policy::original
