#include "support/units.h"

#include <array>
#include <cctype>
#include <charconv>
#include <cstdio>
#include <map>

namespace sea {
namespace {

struct Quantity {
  double value;
  std::string unit;  // in lower case
};

std::string_view trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t") - first + 1);
}

std::optional<Quantity> parse_quantity(std::string_view text) {
  text = trimmed(text);
  if (text.empty() || (text[0] != '.' && std::isdigit(static_cast<unsigned char>(text[0])) == 0)) return {};
  Quantity quantity{};
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), quantity.value, std::chars_format::fixed);
  if (error != std::errc{}) return {};
  for (const unsigned char c : trimmed(text.substr(end - text.data()))) {
    quantity.unit += static_cast<char>(std::tolower(c));
  }
  return quantity;
}

std::optional<int64_t> scaled(double value, int64_t unit) {
  constexpr double kLargest = 4e18;  // leaves room to add two of them
  const double product = value * static_cast<double>(unit);
  if (product > kLargest) return {};
  return static_cast<int64_t>(product);
}

std::string with_unit(double value, int decimals, const char* unit) {
  std::array<char, 48> text{};
  std::snprintf(text.data(), text.size(), "%.*f %s", decimals, value, unit);
  return text.data();
}

}  // namespace

std::optional<uint64_t> parse_size(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity) return {};
  const std::string& unit = quantity->unit;
  if (unit.empty() || unit == "b") return scaled(quantity->value, 1);
  const size_t power = std::string_view{"kmgtp"}.find(unit[0]);
  const std::string rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "b" || rest == "i" || rest == "ib")) return {};
  return scaled(quantity->value, int64_t{1024} << (10 * power));
}

std::optional<Nanoseconds> parse_duration(std::string_view text) {
  constexpr Nanoseconds kMinute = 60 * kSecond;
  constexpr Nanoseconds kHour = 60 * kMinute;
  static const std::map<std::string, Nanoseconds> units{
      {"ms", kMillisecond}, {"s", kSecond}, {"sec", kSecond}, {"second", kSecond},
      {"seconds", kSecond}, {"m", kMinute}, {"min", kMinute}, {"minute", kMinute},
      {"minutes", kMinute}, {"h", kHour},   {"hour", kHour},  {"hours", kHour}};
  const auto quantity = parse_quantity(text);
  if (!quantity) return {};
  if (quantity->unit.empty() && quantity->value == 0) return 0;
  const auto unit = units.find(quantity->unit);
  if (unit == units.end()) return {};
  return scaled(quantity->value, unit->second);
}

std::string format_size(uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return with_unit(value, unit == 0 || value >= 100 ? 0 : 1, kUnits[unit]);
}

std::string format_duration(Nanoseconds duration) {
  const double seconds = static_cast<double>(duration) / kSecond;
  if (seconds < 1) return with_unit(seconds * 1000, 0, "ms");
  if (seconds < 120) return with_unit(seconds, 1, "s");
  return seconds < 7200 ? with_unit(seconds / 60, seconds < 600 ? 1 : 0, "min") : with_unit(seconds / 3600, 1, "h");
}

}  // namespace sea
