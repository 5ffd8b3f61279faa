// Globs are cut into tokens first, because what "**", "." and "/" mean depends on what follows them,
// which may lie beyond a closing brace or inside a variable.
#include <cstdint>
#include <vector>

#include "policies/match/pattern.h"
#include "policies/match/pattern_reader.h"
#include "policies/rules/parse_error.h"

namespace sea::policy {
namespace {

using rule_program::Op;

enum class Symbol : uint8_t { character, dot, slash, star, double_star, open, comma, close, end };

struct Token {
  Symbol symbol;
  Automaton matcher;  // for the first four
};

Token literal(uint32_t character) {
  const Symbol symbol = character == '.' ? Symbol::dot : character == '/' ? Symbol::slash : Symbol::character;
  return {symbol, Automaton{Op::character, character}};
}

Automaton any_name() { return Automaton{Op::any_but_slash}.repeated(0); }
Automaton any_directories() { return any_name().then(literal('/').matcher).repeated(0); }
Automaton anything_below() { return Automaton{Op::any}.then(Automaton{Op::accept_rest}); }

Token take_token(PatternReader& reader, bool in_braces) {
  if (reader.skip("**")) return {Symbol::double_star};
  if (reader.skip("*")) return {Symbol::star, any_name()};
  if (reader.skip("?")) return {Symbol::character, Automaton{Op::any_but_slash}};
  if (reader.skip("[")) return {Symbol::character, Automaton{reader.take_set()}};
  if (reader.skip("{")) return {Symbol::open};
  if (in_braces && reader.skip(",")) return {Symbol::comma};
  if (!reader.skip("}")) return literal(reader.skip("\\") ? reader.take_escaped() : reader.take_character());
  if (!in_braces) throw PatternError{"a } closes nothing; add the {, or write \\} to match one"};
  return {Symbol::close};
}

std::vector<Token> tokenize(PatternReader reader) {
  if (reader.skip("~/")) refuse_absolute();
  if (reader.skip("!")) {
    throw PatternError{"! does not negate; put a rule for the exceptions first, or write \\! to match one"};
  }
  std::vector<Token> tokens;
  size_t depth = 0;
  while (!reader.done()) {
    if (const auto value = reader.take_variable()) {
      for (std::string_view rest = *value; !rest.empty();) {
        tokens.push_back(literal(rule_program::take_character(rest)));
      }
    } else {
      tokens.push_back(take_token(reader, depth > 0));
      if (tokens.back().symbol == Symbol::open) check_depth(++depth);
      if (tokens.back().symbol == Symbol::close) --depth;
    }
    if (tokens.size() > kMaxPatternBytes) throw PatternError{"its variables make it too long; check their values"};
  }
  if (depth > 0) throw PatternError{"a { is never closed; add the }, or write \\{ to match one"};
  tokens.push_back({Symbol::end});
  return tokens;
}

class GlobTranslator {
 public:
  explicit GlobTranslator(std::vector<Token> tokens) : tokens_{std::move(tokens)} {}

  Automaton translate() { return sequence(Place::path_start); }

 private:
  enum class Place : uint8_t { path_start, name_start, in_name };

  [[nodiscard]] Symbol symbol(size_t ahead = 0) const { return tokens_[at_ + ahead].symbol; }

  // The symbol that a path meets next, once the alternatives that end there are left.
  [[nodiscard]] Symbol upcoming(size_t ahead = 0) const {
    for (size_t skipped_braces = 0;; ++ahead) {
      const Symbol next = symbol(ahead);
      if (skipped_braces > 0) {
        if (next == Symbol::open) ++skipped_braces;
        if (next == Symbol::close) --skipped_braces;
      } else if (next == Symbol::comma) {
        skipped_braces = 1;
      } else if (next != Symbol::close) {
        return next;
      }
    }
  }

  [[nodiscard]] bool name_ends(size_t ahead) const {
    const Symbol next = upcoming(ahead);
    return next == Symbol::slash || next == Symbol::end;
  }

  // Skips the "./" and "/" that add nothing at the start of a name. Returns whether there were any.
  bool skip_filler(Place place) {
    if (place == Place::path_start && symbol() == Symbol::slash) refuse_absolute();
    const size_t start = at_;
    while (symbol() == Symbol::slash || (symbol() == Symbol::dot && symbol(1) == Symbol::slash)) ++at_;
    if (symbol() == Symbol::dot && symbol(1) == Symbol::dot && name_ends(2)) refuse_parent();
    if (symbol() == Symbol::dot && name_ends(1)) {
      throw PatternError{"no file is named \".\"; write ** for everything in a directory"};
    }
    return at_ > start;
  }

  Automaton sequence(Place place) {
    Automaton row;
    for (bool after_slash = false;;) {
      if (place != Place::in_name) after_slash |= skip_filler(place);
      const Symbol next = symbol();
      if (next == Symbol::comma || next == Symbol::close || next == Symbol::end) {
        return after_slash && upcoming() == Symbol::end ? row.then(anything_below()) : row;
      }
      const Token& token = tokens_[at_++];
      if (next == Symbol::double_star) {
        row.then(double_star(place));
      } else {
        row.then(next == Symbol::open ? alternatives(place) : token.matcher);
      }
      after_slash = tokens_[at_ - 1].symbol == Symbol::slash;
      place = after_slash ? Place::name_start : Place::in_name;
    }
  }

  Automaton double_star(Place place) {
    if (place != Place::in_name && upcoming() == Symbol::end) return anything_below();
    if (place == Place::in_name || symbol() != Symbol::slash) {
      throw PatternError{
          "** must be a whole name, before a / or at the end; write **/*.nii for any depth, or *.nii for one "
          "directory"};
    }
    ++at_;
    return any_directories();
  }

  Automaton alternatives(Place place) {
    Automaton either = sequence(place);
    if (symbol() != Symbol::comma) {
      throw PatternError{"braces need a comma; write {a,b} for a choice, ${NAME} for a variable, or \\{ for a brace"};
    }
    while (tokens_[at_++].symbol == Symbol::comma) either = either.or_else(sequence(place));
    return either;
  }

  std::vector<Token> tokens_;
  size_t at_ = 0;
};

}  // namespace

Automaton translate_glob(std::string_view pattern, const Lookup& lookup) {
  return GlobTranslator{tokenize({pattern, PatternKind::glob, lookup})}.translate();
}

}  // namespace sea::policy
