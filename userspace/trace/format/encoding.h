// Events as bytes: a type, a length, and the fields, with every number a variable-length integer.
#pragma once

#include <string>
#include <string_view>

#include "trace/format/events.h"

namespace sea::trace {

inline constexpr size_t kLargestEvent = 4 << 20;

void encode(Event& event, std::string& out);

enum class Decoded : uint8_t { event, unknown_event, incomplete, damaged };
// Takes one event off the front of `bytes`, unless it is incomplete or damaged.
Decoded decode(std::string_view& bytes, Event& event);

}  // namespace sea::trace
