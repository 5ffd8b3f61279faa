#include "policies/rules/parse_error.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/text.h"

namespace sea::policy {
namespace {

constexpr size_t kLongestQuote = 120;
constexpr std::string_view kBackslash = "\\x5c";  // as printable() shows it

// Two letters that have changed places count as one mistake.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<size_t>> cost(from.size() + 1, std::vector<size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), 0);
  for (size_t i = 1; i <= from.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      cost[i][j] =
          std::min({cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1), cost[i - 1][j] + 1, cost[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string located(const std::string& source_name, size_t line, const std::string& message) {
  return printable(source_name) + ":" + std::to_string(line) + ": " + message;
}

std::string readable(std::string_view text) {
  std::string shown = printable(text);
  for (size_t at = 0; (at = shown.find(kBackslash, at)) != std::string::npos; ++at) {
    shown.erase(at + 1, kBackslash.size() - 1);
  }
  return shown;
}

std::string in_quotes(std::string_view text) {
  return "\"" + readable(text.substr(0, kLongestQuote)) + (text.size() > kLongestQuote ? "...\"" : "\"");
}

std::string lower_case(std::string_view text) {
  std::string lower;
  for (const char c : text) lower += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string suggestion(std::string_view word, std::span<const std::string_view> valid) {
  const std::string lower = lower_case(word.substr(0, kLongestQuote));
  const std::string_view nearest =
      std::ranges::min(valid, {}, [&](std::string_view candidate) { return edit_distance(lower, candidate); });
  std::string list;
  for (const std::string_view candidate : valid) list.append(list.empty() ? "" : ", ").append(candidate);
  return "did you mean " + in_quotes(nearest) + "? (valid: " + list + ")";
}

}  // namespace sea::policy
