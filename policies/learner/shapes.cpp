#include "policies/learner/shapes.h"

#include <unordered_map>

#include "policies/learner/characters.h"
#include "policies/learner/globs.h"
#include "policies/learner/parameters.h"

namespace sea::learner {
namespace {

constexpr std::string_view kUuid = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

bool starts_with_uuid(std::string_view text) {
  return std::ranges::equal(text.substr(0, kUuid.size()), kUuid,
                            [](char c, char form) { return form == 'x' ? is_hex(c) : c == form; });
}

// People seldom switch between digits, capitals and small letters as often as chance does.
bool looks_random(std::string_view word) {
  if (word.size() < 6 || std::ranges::all_of(word, is_digit)) return false;
  if (word.size() >= 8 && std::ranges::all_of(word, is_hex)) return true;
  size_t switches = 0;
  for (size_t i = 1; i < word.size(); ++i)
    switches += is_digit(word[i]) != is_digit(word[i - 1]) || (is_lower(word[i - 1]) && is_upper(word[i])) ? 1 : 0;
  return switches >= 3 && switches * 5 >= word.size();
}

bool joins(char left, char right) {
  return (is_digit(left) && is_digit(right)) || (is_letter(left) && is_letter(right));
}

std::optional<Token> variable_at(std::string_view path, size_t at, const Job& job) {
  for (const Parameter& parameter : job.parameters) {
    if (parameter.is_number) {
      const std::string_view digits = run_at(path, at, is_digit);
      if (spells(digits, parameter.value) && parameter.labels.contains(label_before(path, at)))
        return Token{Token::variable, digits, &parameter};
    } else if (path[at] == parameter.value[0] && path.substr(at).starts_with(parameter.value)) {
      const size_t end = at + parameter.value.size();
      if (end == path.size() || !joins(path[end - 1], path[end]))
        return Token{Token::variable, path.substr(at, end - at), &parameter};
    }
  }
  return {};
}

Token token_at(std::string_view path, size_t at, const Job& job) {
  const bool starts_word = at == 0 || !is_alphanumeric(path[at - 1]);
  const std::string_view word = starts_word ? run_at(path, at, is_alphanumeric) : "";
  const std::optional<Token> variable = variable_at(path, at, job);
  if (variable && variable->text.size() >= word.size()) return *variable;
  if (starts_with_uuid(path.substr(at))) return {Token::random, path.substr(at, kUuid.size())};
  if (looks_random(word)) return {Token::random, word};
  if (variable) return *variable;
  if (is_digit(path[at])) return {Token::number, run_at(path, at, is_digit)};
  if (is_letter(path[at])) return {Token::word, run_at(path, at, is_letter)};
  const std::string_view foreign = run_at(path, at, [](char c) { return static_cast<unsigned char>(c) >= 0x80; });
  if (!foreign.empty()) return {Token::word, foreign};
  return {path[at] == '/' ? Token::slash : Token::mark, path.substr(at, 1)};
}

// A job array's task 7 may be "sub-007", and its task 12 "sub-012".
std::string variable_glob(const Token& token) {
  std::string padding;
  if (token.text.size() > token.parameter->value.size()) {
    for (size_t zeros = 1; zeros < token.text.size(); ++zeros) padding += ',' + std::string(zeros, '0');
  }
  return (padding.empty() ? "" : '{' + padding + '}') + "${" + token.parameter->name + '}';
}

std::string key_of(const Name& name, Tokens tokens) {
  std::string key{name.fate == Fate::passing_directory ? "d" : "f"};
  for (const Token& token : tokens) {
    const bool changes = token.kind == Token::number || (token.kind == Token::random && !name.is_input());
    key += static_cast<char>(token.kind);
    if (!changes) key += token.kind == Token::variable ? token.parameter->name : token.text;
    key += '\0';
  }
  return key;
}

}  // namespace

std::vector<Token> tokenize(const Name& name, const Observations& seen) {
  std::vector<Token> tokens;
  tokens.reserve(name.path.size() / 2);
  for (size_t at = 0; at < name.path.size(); at += tokens.back().text.size())
    tokens.push_back(token_at(name.path, at, seen.jobs[name.job]));
  return tokens;
}

size_t start_of_name(Tokens path) {
  size_t start = path.size();
  while (start > 0 && path[start - 1].kind != Token::slash) --start;
  return start;
}

size_t start_of_extension(Tokens name) {
  constexpr size_t kLongest = 5;  // mktemp's endings have six characters or more
  const auto ends_at = [&](size_t end) {
    return end > 2 && name[end - 2].text == "." && name[end - 1].kind == Token::word &&
           name[end - 1].text.size() <= kLongest;
  };
  if (!ends_at(name.size())) return name.size();
  return name.size() - (name.back().text == "gz" && ends_at(name.size() - 2) ? 4 : 2);
}

std::string exact_glob(Tokens tokens) {
  std::string glob;
  for (const Token& token : tokens) glob += token.kind == Token::variable ? variable_glob(token) : escaped(token.text);
  return glob;
}

std::string loose_glob(Tokens tokens) {
  std::string glob;
  bool after_wildcard = false;
  for (const Token& token : tokens) {
    const bool changes = token.kind == Token::number || token.kind == Token::random ||
                         (token.kind == Token::variable && token.parameter->is_number);
    if (!changes) glob += exact_glob({&token, 1});
    if (changes && !after_wildcard) glob += '*';
    after_wildcard = changes;
  }
  return glob;
}

std::vector<Family> families_of(const Observations& seen, FunctionRef<bool(const Name&)> belongs) {
  std::vector<Family> families;
  std::unordered_map<std::string, size_t> places;
  for (const Name& name : seen.names) {
    if (!belongs(name)) continue;
    const auto [place, is_new] = places.try_emplace(key_of(name, tokenize(name, seen)), families.size());
    Family& family = is_new ? families.emplace_back() : families[place->second];
    family.members.push_back(&name);
    family.weight += name.weight();
  }
  std::ranges::stable_sort(families, std::greater{}, &Family::weight);
  return families;
}

std::vector<const Name*> sample_of(const std::vector<Family>& families) {
  constexpr size_t kMost = 4000;
  std::vector<const Name*> sample;
  // Lightest first, so that a large family gets the places that the small ones leave.
  const size_t stride = families.size() / kMost + 1;
  for (size_t left = families.size() / stride; left > 0; --left) {
    const std::vector<const Name*>& members = families[(left - 1) * stride].members;
    const size_t count = std::min(members.size(), (kMost - sample.size()) / left);
    for (size_t index = 0; index < count; ++index) sample.push_back(members[index * members.size() / count]);
  }
  return sample;
}

}  // namespace sea::learner
