#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/nanoseconds.h"

namespace sea {

// "512", "256K", "1.5 GiB", "2gb". Every suffix is a power of 1024, as in Slurm.
std::optional<uint64_t> parse_size(std::string_view text);
// "250ms", "5s", "1.5 min", "2h". Only zero may go without a unit.
std::optional<Nanoseconds> parse_duration(std::string_view text);

std::string format_size(uint64_t bytes);
std::string format_duration(Nanoseconds duration);

}  // namespace sea
