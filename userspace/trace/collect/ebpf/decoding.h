#pragma once

#include <algorithm>
#include <cstring>
#include <optional>
#include <string_view>

#include "trace/format/events.h"

namespace sea::trace::ebpf {

// What is missing at its end reads as zero.
template <class Record>
Record read_as(std::string_view bytes) {
  Record record{};
  std::memcpy(&record, bytes.data(), std::min(bytes.size(), sizeof record));
  return record;
}

// The event that a whole record of bpf/shared.h stands for, if any.
std::optional<Event> decode(std::string_view record);

}  // namespace sea::trace::ebpf
