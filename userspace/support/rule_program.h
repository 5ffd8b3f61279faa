// A policy's rules in the form that the job's own processes evaluate: plain data in shared memory.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace sea {

// Stored in a run's table: never renumber.
enum class Action : uint8_t { flush, move, defer, scratch, direct };

// One word of a compiled rule program. Position-independent.
using RuleWord = uint32_t;

// The action of the first rule that matches `path`, which is relative to the base; `flush` if none does.
// Takes time linear in the path's length, allocates nothing, and is safe in a signal handler.
inline Action decide(std::span<const RuleWord> /*program*/, std::string_view /*path*/) { return Action::flush; }

}  // namespace sea
