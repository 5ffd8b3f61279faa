#include "trace/report/short_names.h"

#include <algorithm>
#include <set>

namespace sea::trace {
namespace {

using Characters = std::vector<std::string_view>;

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

Characters characters_of(std::string_view text) {
  Characters characters;
  while (!text.empty()) {
    const size_t length = std::find_if(text.begin() + 1, text.end(), starts_character) - text.begin();
    characters.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return characters;
}

// Three dots stand for each stretch that is left out.
std::string kept_of(const Characters& name, const std::vector<bool>& kept) {
  std::string text;
  for (size_t at = 0; at < name.size(); ++at) text += kept[at] ? name[at] : at == 0 || kept[at - 1] ? "..." : "";
  return text;
}

// Keeps the characters that are wanted most, for as long as the result fits.
std::string shorten(const Characters& name, const std::set<size_t>& differences, size_t width) {
  std::vector<size_t> wanted{differences.begin(), differences.end()};
  const auto want_before = [&](size_t end, size_t count) {
    for (size_t at = end; at > 0 && count > 0; --count) wanted.push_back(--at);
  };
  // A number comes whole, as in sub-017.
  for (const size_t difference : differences) {
    const auto is_digit = [&](size_t at) { return at < name.size() && name[at][0] >= '0' && name[at][0] <= '9'; };
    for (size_t at = difference; is_digit(at) && at < difference + 4; ++at) wanted.push_back(at);
    want_before(difference, 2);
  }
  want_before(name.size(), width / 3);
  for (const size_t difference : differences) want_before(std::min(difference + 4, name.size()), 10);
  want_before(name.size(), width);
  std::vector<bool> kept(name.size());
  for (const size_t at : wanted) {
    if (kept[at]) continue;
    kept[at] = true;
    if (width_of(kept_of(name, kept)) > width) kept[at] = false;
  }
  return kept_of(name, kept);
}

}  // namespace

size_t width_of(std::string_view text) { return std::count_if(text.begin(), text.end(), starts_character); }

std::string keep_start(std::string_view text, size_t width) {
  if (width_of(text) <= width) return std::string{text};
  size_t end = 0;
  for (size_t kept = 0; kept + 3 < width || !starts_character(text[end]); ++end)
    kept += starts_character(text[end]) ? 1 : 0;
  return std::string{text.substr(0, end)} + "...";
}

std::vector<std::string> shorten_apart(const std::vector<std::string>& names, size_t width) {
  std::vector<Characters> all(names.size());
  std::ranges::transform(names, all.begin(), characters_of);
  std::vector<std::string> shown = names;
  for (size_t index = 0; index < all.size(); ++index) {
    if (all[index].size() > width) shown[index] = shorten(all[index], {}, width);
  }
  if (std::set(shown.begin(), shown.end()).size() == shown.size()) return shown;
  for (size_t index = 0; index < all.size(); ++index) {
    const Characters& name = all[index];
    if (name.size() <= width) continue;
    std::set<size_t> differences;
    for (const Characters& other : all) {
      const size_t at = std::ranges::mismatch(name, other).in1 - name.begin();
      if (other.size() > width && at < name.size()) differences.insert(at);
    }
    shown[index] = shorten(name, differences, width);
  }
  return shown;
}

}  // namespace sea::trace
