#include "policies/learner/digits.h"

#include <algorithm>
#include <map>

#include "policies/learner/globs.h"
#include "support/path.h"

namespace sea::learner {
namespace {

constexpr size_t kWidest = 9;

// `digits` are in order.
std::string class_of(std::string_view digits) {
  if (digits.size() == 1) return std::string{digits};
  const bool is_range = digits.size() > 2 && static_cast<size_t>(digits.back() - digits.front()) + 1 == digits.size();
  return '[' + (is_range ? std::string{digits.front(), '-', digits.back()} : std::string{digits}) + ']';
}

// Adds a glob for each set of first digits that go on alike. The numbers are of one width.
void add_globs(const Numbers& numbers, std::vector<std::string>& globs) {
  if (numbers.size() == 1 || numbers.begin()->size() > 2 * kWidest) {
    globs.insert(globs.end(), numbers.begin(), numbers.end());
    return;
  }
  std::map<char, Numbers> rests;
  for (const std::string_view number : numbers) rests[number[0]].insert(number.substr(1));
  std::map<std::string, std::string> firsts;
  for (const auto& [first, rest] : rests) firsts[glob_for_exactly(rest)] += first;
  const auto start = std::ssize(globs);
  for (const auto& [rest, digits] : firsts) globs.push_back(class_of(digits) + rest);
  std::sort(globs.begin() + start, globs.end());
}

std::string any_digits(size_t count) {
  std::string glob;
  while (count-- > 0) glob += "[0-9]";
  return glob;
}

}  // namespace

std::string glob_for_exactly(const Numbers& numbers) {
  std::map<size_t, Numbers> by_width;
  for (const std::string_view number : numbers) by_width[number.size()].insert(number);
  std::vector<std::string> globs;
  for (const auto& [width, same] : by_width) add_globs(same, globs);
  return either(globs);
}

std::optional<std::string> glob_for_series(const Numbers& numbers) {
  std::set<uint64_t> values;
  std::set<char> endings;
  size_t narrowest = SIZE_MAX;
  size_t widest = 0;
  for (std::string_view number : numbers) {
    narrowest = std::min(narrowest, number.size());
    widest = std::max(widest, number.size());
    endings.insert(number.back());
    values.insert(take_number(number));
  }
  if (values.size() < 2 || widest > kWidest) return {};
  const uint64_t first = *values.begin();
  const uint64_t last = *values.rbegin();
  // Last digits say something only once they have come round again.
  const bool by_ending = last - first >= 15 && endings.size() < 10;
  if (first % 100 > (by_ending ? 10 : 1)) return {};
  const uint64_t expected = (last - first) * (by_ending ? endings.size() : 10) / 10 + 1;
  if (values.size() * 10 < expected * 9) return {};

  const size_t width = std::max<size_t>(widest, 2);
  std::vector<std::string> starts;
  for (size_t digits = narrowest; digits <= width; ++digits) starts.push_back(any_digits(digits - 1));
  return either(starts) + class_of(by_ending ? std::string{endings.begin(), endings.end()} : "0123456789");
}

}  // namespace sea::learner
