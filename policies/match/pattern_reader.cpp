#include "policies/match/pattern_reader.h"

#include <algorithm>
#include <array>
#include <utility>

#include "policies/rules/parse_error.h"

namespace sea::policy {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kNameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
constexpr std::string_view kLettersAndDigits = kNameCharacters.substr(0, kNameCharacters.size() - 1);

// As in the C locale, so that a policy means the same on every node. Each is a row of (first, last) pairs.
constexpr std::array<std::string_view, 12> kClassNames{"alnum", "alpha", "blank", "cntrl", "digit", "graph",
                                                       "lower", "print", "punct", "space", "upper", "xdigit"};
constexpr std::array<std::string_view, 12> kClassRanges{
    "09AZaz", "AZaz", "\t\t  ", "\x01\x1f\x7f\x7f", "09", "!~", "az", " ~", "!/:@[`{~", "\t\r  ", "AZ", "09AFaf"};

bool is_variable_name(std::string_view name) {
  if (name.empty()) return false;
  const bool is_number = kDigits.find(name[0]) != std::string_view::npos;
  return name.find_first_not_of(is_number ? kDigits : kNameCharacters) == std::string_view::npos;
}

[[noreturn]] void refuse_shorthand() {
  throw PatternError{
      "POSIX regular expressions have no \\d, \\w, \\s, back-references or the like; write [0-9], [[:alnum:]_] or "
      "[[:space:]]"};
}

}  // namespace

void check_depth(size_t depth) {
  if (depth <= kMaxPatternDepth) return;
  throw PatternError{"it nests more than " + std::to_string(kMaxPatternDepth) + " deep; split it into several rules"};
}

void refuse_absolute() {
  throw PatternError{"it is an absolute path; write it relative to the base (--dir), as in \"work/**\""};
}

void refuse_parent() {
  throw PatternError{"paths are matched with \"..\" resolved; name the path from the base (--dir) down"};
}

PatternReader::PatternReader(std::string_view pattern, PatternKind kind, Lookup lookup)
    : rest_{pattern}, kind_{kind}, lookup_{std::move(lookup)} {
  if (pattern.empty()) throw PatternError{"it is empty; to match every file, write glob = \"**\""};
  if (pattern.size() > kMaxPatternBytes) {
    throw PatternError{"it is longer than " + std::to_string(kMaxPatternBytes) + " bytes; split it into several rules"};
  }
  // Such as "work\tmp" or a multi-line string: a rule that looks right and never matches.
  if (std::ranges::any_of(pattern, [](unsigned char c) { return c < ' '; })) {
    throw PatternError{
        "it holds a control character; keep it on one line, in 'single quotes', with / between directories"};
  }
}

bool PatternReader::sees_one_of(std::string_view characters) const {
  return !done() && characters.find(rest_[0]) != std::string_view::npos;
}

bool PatternReader::skip(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

uint32_t PatternReader::take_character() { return rule_program::take_character(rest_); }

uint32_t PatternReader::take_escaped() {
  if (done()) throw PatternError{"it ends with a backslash; remove it, or double it to match one"};
  if (!sees_one_of(kLettersAndDigits)) return take_character();
  if (kind_ == PatternKind::regex) refuse_shorthand();
  throw PatternError{"a backslash only escapes punctuation; write / between directories"};
}

std::optional<std::string> PatternReader::take_variable() {
  if (!skip("${")) {
    if (rest_.size() < 2 || rest_[0] != '$' || kNameCharacters.find(rest_[1]) == std::string_view::npos) return {};
    const std::string name{rest_.substr(1, rest_.find_first_not_of(kNameCharacters, 1) - 1)};
    throw PatternError{"a variable needs braces; write " + in_quotes("${" + name + "}") + ", or \\$ for a dollar sign"};
  }
  const size_t end = rest_.find('}');
  const std::string name{rest_.substr(0, end)};
  if (end == std::string_view::npos || !is_variable_name(name)) {
    throw PatternError{"\"${\" does not start a variable; write ${NAME} or ${1}, or \\$ for a dollar sign"};
  }
  rest_.remove_prefix(end + 1);
  std::string value = lookup_(name);
  // A shell completes a directory's name with a slash, which must not turn "${1}" into "${1}/**".
  if (done() || sees_one_of("/,}|)$")) {
    while (value.size() > 1 && value.back() == '/') value.pop_back();
  }
  return value;
}

CharacterSet PatternReader::take_set() {
  const bool is_glob = kind_ == PatternKind::glob;
  const bool negated = skip("^") || (is_glob && skip("!"));
  CharacterSet set;
  do {  // a "]" that comes first is a member
    if (skip("[:")) {
      const CharacterSet named = take_named_class();
      set.insert(set.end(), named.begin(), named.end());
      continue;
    }
    const uint32_t first = take_set_member();
    const uint32_t last = !rest_.starts_with("-]") && skip("-") ? take_set_member() : first;
    if (last < first) throw PatternError{"a range in [...] runs backwards; put its lower end first, or the - last"};
    set.push_back({first, last});
  } while (!skip("]"));
  CharacterSet excluded = negated ? set : complement(set);
  if (is_glob) excluded.push_back({'/', '/'});
  return complement(excluded);
}

uint32_t PatternReader::take_set_member() {
  if (done()) throw PatternError{"a [ is never closed; add the ], or write \\[ to match one"};
  if (skip("${")) throw PatternError{"a variable cannot stand in [...]; move it out"};
  if (skip("[.") || skip("[=") || skip("[:")) {
    throw PatternError{"[.x.], [=x=] and ranges that end in a class are not supported; list the characters"};
  }
  if (!skip("\\")) return take_character();
  if (kind_ == PatternKind::glob) return take_escaped();
  if (sees_one_of("dDsSwW")) refuse_shorthand();
  return '\\';
}

CharacterSet PatternReader::take_named_class() {
  const std::string_view name = rest_.substr(0, rest_.find(":]"));
  const auto* const known = std::ranges::find(kClassNames, name);
  rest_.remove_prefix(name.size());
  if (!skip(":]")) throw PatternError{"a [: is never closed; write a class as in [[:digit:]]"};
  if (known == kClassNames.end()) {
    throw PatternError{"unknown character class " + in_quotes(name) + "; " + suggestion(name, kClassNames)};
  }
  const std::string_view ranges = kClassRanges[known - kClassNames.begin()];
  CharacterSet set;
  for (size_t i = 0; i < ranges.size(); i += 2) {
    set.push_back({static_cast<uint32_t>(ranges[i]), static_cast<uint32_t>(ranges[i + 1])});
  }
  return set;
}

}  // namespace sea::policy
