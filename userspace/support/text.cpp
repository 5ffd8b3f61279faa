#include "support/text.h"

#include <algorithm>

namespace sea {
namespace {

// The length of the printable UTF-8 character that starts `bytes`, or zero.
size_t printable_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f && lead != '\\' ? 1 : 0;
  const size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
  if (length == 0 || bytes.size() < length) return 0;
  uint32_t point = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(bytes[i]);
    if ((next & 0xc0) != 0x80) return 0;
    point = point << 6 | (next & 0x3fU);
  }
  const uint32_t smallest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= smallest && point <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

std::string printable(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  while (!bytes.empty()) {
    const size_t length = printable_length(bytes);
    const auto byte = static_cast<unsigned char>(bytes[0]);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      text += {'\\', 'x', kDigits[byte >> 4], kDigits[byte & 15]};
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string shell_word(std::string_view bytes) {
  constexpr std::string_view kSafe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@%=";
  if (!bytes.empty() && bytes.find_first_not_of(kSafe) == std::string_view::npos) return std::string{bytes};
  const std::string text = printable(bytes);
  if (text == bytes && text.find('\'') == std::string::npos) return "'" + text + "'";
  std::string word = "$'";
  for (const char c : text) word += c == '\'' ? std::string{"\\'"} : std::string{c};
  return word + "'";
}

std::string with_commas(uint64_t number) {
  std::string text = std::to_string(number);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text;
}

std::string counted(uint64_t count, std::string_view singular, std::string_view plural) {
  std::string text = with_commas(count) + ' ';
  if (count == 1) return text.append(singular);
  return plural.empty() ? text.append(singular).append("s") : text.append(plural);
}

}  // namespace sea
