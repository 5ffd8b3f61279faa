// The order in which a job opened its inputs, so that its next run can fetch them in that order.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace sea::mover {

// Stands for a path that is relative to its base. Stored in the history, so it must never change.
uint64_t input_fingerprint(std::string_view path);

using InputOrder = std::vector<uint64_t>;

}  // namespace sea::mover
