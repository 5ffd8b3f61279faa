// One change that is to be made to the base.
#pragma once

#include <algorithm>
#include <cstdint>

#include "policies/schedule/flush_order.h"
#include "support/nanoseconds.h"

namespace sea::mover {

struct Change {
  enum class Type : uint8_t { directory, file, removal };

  uint32_t serial = 0;  // of a file's Local, or else of the Entry
  uint32_t cell = 0;
  uint32_t directory = 0;  // the serial of the one that it is in
  Type type = Type::file;
  schedule::Pending pending = schedule::Pending::timely;
  schedule::Destruction destruction = schedule::Destruction::none;
  uint8_t megabytes = 0;        // as far as it can count
  Nanoseconds since = 0;        // when a file or a directory became dirty
  Nanoseconds given_up_at = 0;  // when the job gave up what this destroys

  static uint8_t megabytes_of(int64_t bytes) { return static_cast<uint8_t>(std::min<int64_t>(bytes >> 20, UINT8_MAX)); }
  // Its time is that of its bytes, and not of its round trips.
  [[nodiscard]] bool is_large() const { return megabytes >= 4; }
};

}  // namespace sea::mover
