// Translates the two pattern languages. Both throw PatternError.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "policies/match/automaton.h"

namespace sea::policy {

// The value of ${name}, which is never empty.
using Lookup = std::function<std::string(const std::string& name)>;

Automaton translate_glob(std::string_view pattern, const Lookup& lookup);
Automaton translate_regex(std::string_view pattern, const Lookup& lookup);

}  // namespace sea::policy
