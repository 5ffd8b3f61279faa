#include "run/cluster/durations.h"

#include <algorithm>
#include <cctype>

#include "launch/job.h"
#include "support/error.h"
#include "support/path.h"
#include "support/units.h"

namespace sea::run {
namespace {

constexpr int64_t kSecondsInADay = 24 * 3600;
constexpr std::string_view kDigits = "0123456789";

std::optional<int64_t> whole_number(std::string_view text) {
  constexpr size_t kMostDigits = 9;
  if (text.empty() || text.size() > kMostDigits || text.find_first_not_of(kDigits) != std::string_view::npos) return {};
  return take_number(text);
}

// One number with its unit.
std::optional<int64_t> seconds_in(const std::string& term) {
  const size_t unit = std::min(term.find_first_not_of("0123456789. "), term.size());
  const std::string name = term.substr(unit, term.find(' ', unit) - unit);
  const bool is_days = name == "d" || name == "day" || name == "days";
  const auto duration = parse_duration(is_days ? term.substr(0, unit) + 'h' : term);
  return duration ? std::optional{*duration / kSecond * (is_days ? 24 : 1)} : std::nullopt;
}

std::optional<int64_t> sum_of_terms(const std::string& text) {
  int64_t total = 0;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    end = text.find_first_of(kDigits, text.find_first_not_of("0123456789. ", start));
    const auto seconds = seconds_in(text.substr(start, end - start));
    if (!seconds) return {};
    total += *seconds;
  }
  return total;
}

}  // namespace

std::optional<int64_t> parse_clock(std::string_view text) {
  const size_t dash = text.find('-');
  const bool has_days = dash != std::string_view::npos;
  const auto days = has_days ? whole_number(before(text, dash)) : 0;
  std::vector<std::string> fields = split(std::string{after(text, dash + 1)}, ':');
  if (!days || fields.size() > 3) return {};
  if (has_days) fields.resize(3, "0");
  int64_t seconds = 0;
  for (const std::string& field : fields) {
    const auto number = whole_number(field);
    if (!number) return {};
    seconds = seconds * 60 + *number;
  }
  return *days * kSecondsInADay + seconds;
}

std::optional<int64_t> parse_time_limit(const std::string& text, const std::string& origin) {
  std::string lower = text;
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  if (lower == "unlimited" || lower == "infinite") return {};
  const auto refusal = [&](const std::string& fault) {
    return Refusal{origin + " is '" + printable(text) + "', which " + fault +
                   "; write a time such as 90m, 1h30m, 1:30:00 or 2-00:00:00, or write unlimited"};
  };
  const auto on_clock = parse_clock(lower);
  const auto seconds = on_clock ? on_clock : sum_of_terms(lower);
  if (!seconds) throw refusal("is not a length of time");
  if (*seconds == 0) throw refusal("is less than a second");
  if (on_clock && lower.find('-') == std::string::npos && std::ranges::count(lower, ':') < 2)
    throw refusal("means different times to different schedulers");
  return seconds;
}

}  // namespace sea::run
