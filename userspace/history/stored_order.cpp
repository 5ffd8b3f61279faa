#include "history/stored_order.h"

#include <algorithm>
#include <charconv>
#include <sstream>

namespace sea::history {
namespace {

constexpr std::string_view kOrderHeading = "sea input order 1";

}  // namespace

mover::InputOrder order_of(const std::vector<run::Usage::Name>& inputs) {
  mover::InputOrder order;
  if (std::ranges::is_sorted(inputs, {}, &run::Usage::Name::path)) return order;
  for (const run::Usage::Name& input : inputs) order.push_back(mover::input_fingerprint(input.path));
  return order;
}

std::string encode(const mover::InputOrder& order) {
  std::ostringstream text;
  text << kOrderHeading << '\n' << std::hex;
  for (const uint64_t fingerprint : order) text << fingerprint << '\n';
  return text.str();
}

mover::InputOrder decode_order(const std::string& text) {
  mover::InputOrder order;
  std::istringstream lines{text};
  std::string line;
  if (!std::getline(lines, line) || line != kOrderHeading) return order;
  for (uint64_t fingerprint = 0; std::getline(lines, line);) {
    const char* end = line.data() + line.size();
    if (std::from_chars(line.data(), end, fingerprint, 16) == std::from_chars_result{end, {}})
      order.push_back(fingerprint);
  }
  return order;
}

}  // namespace sea::history
