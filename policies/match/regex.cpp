// POSIX extended regular expressions. What POSIX leaves undefined and other dialects read differently is refused.
#include <charconv>
#include <optional>

#include "policies/match/pattern.h"
#include "policies/match/pattern_reader.h"
#include "policies/rules/parse_error.h"

namespace sea::policy {
namespace {

using rule_program::Op;

constexpr size_t kMaxRepeats = 255;  // POSIX's RE_DUP_MAX
constexpr std::string_view kRepeatSigns = "*+?{";

class RegexTranslator {
 public:
  explicit RegexTranslator(PatternReader reader) : reader_{std::move(reader)} {}

  Automaton translate() {
    Automaton whole = alternatives(0, true);
    if (!reader_.done()) throw PatternError{"a ) closes nothing; add the (, or write \\) to match one"};
    return whole;
  }

 private:
  Automaton alternatives(size_t depth, bool starts_path) {
    check_depth(depth);
    Automaton either = sequence(depth, starts_path);
    while (reader_.skip("|")) either = either.or_else(sequence(depth, starts_path));
    return either;
  }

  Automaton sequence(size_t depth, bool starts_path) {
    Automaton row;
    while (!reader_.done() && !reader_.sees_one_of("|)")) {
      if (reader_.skip("^")) {
        row.then(Automaton{Op::at_start});
      } else {
        row.then(repetition(atom(depth, starts_path)));
        starts_path = false;
      }
    }
    return row;
  }

  Automaton atom(size_t depth, bool starts_path) {
    if (starts_path) check_relative(reader_.rest(), "\\.");
    if (const auto value = reader_.take_variable()) {
      if (starts_path) check_relative(*value, ".");
      Automaton text;
      for (std::string_view rest = *value; !rest.empty();) {
        text.then(Automaton{Op::character, rule_program::take_character(rest)});
      }
      return text;
    }
    if (reader_.sees_one_of(kRepeatSigns)) {
      throw PatternError{in_quotes(reader_.rest().substr(0, 1)) +
                         " has nothing to repeat; write .* for any text, put a backslash before it, or use a glob"};
    }
    if (reader_.skip("(")) {
      // Not checked for a leading slash, since the group may be optional, as in "(/)?work".
      Automaton group = alternatives(depth + 1, false);
      if (!reader_.skip(")")) throw PatternError{"a ( is never closed; add the ), or write \\( to match one"};
      return group;
    }
    if (reader_.skip("[")) return Automaton{reader_.take_set()};
    if (reader_.skip(".")) return Automaton{Op::any};
    if (reader_.skip("$")) return Automaton{Op::at_end};
    return Automaton{Op::character, reader_.skip("\\") ? reader_.take_escaped() : reader_.take_character()};
  }

  // `dot` is how `text` spells one.
  static void check_relative(std::string_view text, const std::string& dot) {
    if (text.starts_with('/')) refuse_absolute();
    if (text.starts_with(dot + dot + "/")) refuse_parent();
    if (text.starts_with(dot + "/")) throw PatternError{"paths are matched without a leading \"./\"; remove it"};
  }

  Automaton repetition(const Automaton& part) {
    if (reader_.skip("*")) return part.repeated(0);
    if (reader_.skip("+")) return part.repeated(1);
    if (reader_.skip("?")) return part.repeated(0, 1);
    if (!reader_.skip("{")) return part;
    const std::optional<size_t> least = take_count();
    const std::optional<size_t> most = reader_.skip(",") ? take_count() : least;
    if (!least || !reader_.skip("}") || most.value_or(kMaxRepeats) < *least) {
      throw PatternError{"a { does not start a count; write {2}, {2,} or {2,5}, (a|b) for a choice, or \\{"};
    }
    return part.repeated(*least, most);
  }

  std::optional<size_t> take_count() {
    const std::string_view digits = reader_.rest().substr(0, reader_.rest().find_first_not_of("0123456789"));
    if (digits.empty()) return {};
    reader_.skip(digits);
    size_t count = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), count).ec != std::errc{} || count > kMaxRepeats) {
      throw PatternError{"a count is above " + std::to_string(kMaxRepeats) + "; use * or + instead"};
    }
    return count;
  }

  PatternReader reader_;
};

}  // namespace

Automaton translate_regex(std::string_view pattern, const Lookup& lookup) {
  return RegexTranslator{{pattern, PatternKind::regex, lookup}}.translate();
}

}  // namespace sea::policy
