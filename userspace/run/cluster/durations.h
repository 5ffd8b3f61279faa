// Lengths of time, in seconds, as schedulers and their users write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sea::run {

// SECONDS, MINUTES:SECONDS, HOURS:MINUTES:SECONDS, or DAYS-HOURS with minutes and seconds if wanted.
std::optional<int64_t> parse_clock(std::string_view text);

// The same, or with units, as in "90m" and "1d12h". Nothing for "unlimited". Throws Refusal for anything else, and for
// a form that schedulers disagree about. `origin` is the option or the variable that gave it.
std::optional<int64_t> parse_time_limit(const std::string& text, const std::string& origin);

}  // namespace sea::run
