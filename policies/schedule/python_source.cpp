#include "policies/schedule/python_source.h"

#include <algorithm>

namespace sea::schedule {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Where the string that starts at `at` ends.
size_t end_of_string(std::string_view text, size_t at) {
  const std::string three(3, text[at]);
  const std::string_view quote = text.substr(at, text.substr(at).starts_with(three) ? 3 : 1);
  for (at += quote.size(); at < text.size(); ++at) {
    if (text[at] == '\\') {
      ++at;
    } else if (text[at] == quote[0] && text.substr(at).starts_with(quote)) {
      return at + quote.size();
    } else if (text[at] == '\n' && quote.size() == 1) {
      return at;
    }
  }
  return text.size();
}

// Takes one statement off `text`, with the lines that continue it, and without its strings, comments and brackets.
std::string take_statement(std::string_view& text) {
  std::string statement;
  size_t at = 0;
  for (int depth = 0; at < text.size() && (text[at] != '\n' || depth > 0);) {
    const char c = text[at];
    if (c == '"' || c == '\'') {
      at = end_of_string(text, at);
    } else if (c == '#') {
      at = std::min(text.find('\n', at), text.size());
    } else {
      const int nesting = c == '(' || c == '[' || c == '{' ? 1 : c == ')' || c == ']' || c == '}' ? -1 : 0;
      depth += nesting;
      statement += nesting != 0 || c == '\\' || c == '\n' || c == '\r' || c == '\t' ? ' ' : c;
      at = c == '\\' ? std::min(text.find('\n', at), text.size() - 1) + 1 : at + 1;
    }
  }
  text.remove_prefix(std::min(at + 1, text.size()));
  return statement;
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != kNone;) {
    const size_t end = std::min(text.find_first_of(separators, at), text.size());
    parts.emplace_back(text.substr(at, end - at));
    at = end;
  }
  return parts;
}

// The first word of each item in a list such as "a as b, c".
std::vector<std::string> items_of(std::string_view list) {
  std::vector<std::string> items;
  for (const std::string& item : split(list.substr(0, list.find(';')), ",")) {
    if (std::vector<std::string> words = split(item, " "); !words.empty()) items.push_back(std::move(words[0]));
  }
  return items;
}

bool opens_skipped_block(std::string_view statement) {
  const bool is_condition = statement.starts_with("if ") && !statement.starts_with("if not ");
  return statement.starts_with("def ") || statement.starts_with("async def ") ||
         (is_condition && (statement.find("TYPE_CHECKING") != kNone || statement.find("__name__") != kNone));
}

}  // namespace

std::vector<PythonImport> imports_in(std::string_view source) {
  std::vector<PythonImport> imports;
  for (size_t skipped_below = kNone; !source.empty();) {
    const std::string line = take_statement(source);
    const size_t indent = line.find_first_not_of(' ');
    if (indent == kNone || (skipped_below != kNone && indent > skipped_below)) continue;
    const std::string_view statement = std::string_view{line}.substr(indent);
    skipped_below = opens_skipped_block(statement) ? indent : kNone;
    if (statement.starts_with("import ")) {
      for (const std::string& name : items_of(statement.substr(7))) imports.push_back({0, split(name, "."), {}});
    } else if (const size_t verb = statement.find(" import "); statement.starts_with("from ") && verb != kNone) {
      const std::string_view name = statement.substr(4, verb - 4);
      const auto dots = std::ranges::count(name.substr(0, name.find_first_not_of(". ")), '.');
      imports.push_back({static_cast<size_t>(dots), split(name, ". "), items_of(statement.substr(verb + 8))});
    }
  }
  return imports;
}

}  // namespace sea::schedule
