// Globs for the numbers seen at one place in a family's names.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace sea::learner {

using Numbers = std::set<std::string_view>;  // as written, so "01" is not "1"

// For these and no others: "{[1-9],1[0-2]}".
std::string glob_for_exactly(const Numbers& numbers);

// For the series that they begin, if they do: all numbers, or all that end in certain digits.
std::optional<std::string> glob_for_series(const Numbers& numbers);

}  // namespace sea::learner
