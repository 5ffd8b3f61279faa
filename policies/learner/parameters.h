// Finds the arguments and environment variables that name a job's data.
#pragma once

#include "policies/learner/observations.h"

namespace sea::learner {

// Fills in each job's parameters.
void find_parameters(Observations& seen);

// What leads up to the number at `at`, back to the start of the last word: "sub-" in "raw/sub-01".
std::string_view label_before(std::string_view path, size_t at);

// Whether `digits` are `value`, perhaps padded with zeros.
bool spells(std::string_view digits, std::string_view value);

}  // namespace sea::learner
