// Fits UTF-8 text to a terminal, at one column for each character.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sea::trace {

size_t width_of(std::string_view text);
std::string keep_start(std::string_view text, size_t width);
// Keeps the end of each name that is too wide. If two would then look alike, each also keeps the places where it first
// differs from the others.
std::vector<std::string> shorten_apart(const std::vector<std::string>& names, size_t width);

}  // namespace sea::trace
