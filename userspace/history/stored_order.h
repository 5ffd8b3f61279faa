// The history's record of the order in which a job opened its inputs. docs/history.md describes the format.
#pragma once

#include <string_view>

#include "run/summary/usage.h"

namespace sea::history {

inline constexpr size_t kLargestOrder = 1 << 20;

// Empty if the job went by name, as the rules do anyway.
mover::InputOrder order_of(const std::vector<run::Usage::Name>& inputs);
std::string encode(const mover::InputOrder& order);
// Leaves out any line that is damaged.
mover::InputOrder decode_order(const std::string& text);

}  // namespace sea::history
