// What the history keeps of one run. docs/history.md describes the format.
#pragma once

#include <string>
#include <vector>

#include "policies/predictor/model.h"
#include "support/sys.h"

namespace sea::history {

struct Record {
  uint64_t id = 0;      // its end, in nanoseconds, with random low bits
  uint64_t family = 0;  // see JobIdentity
  predictor::Run run;
  Nanoseconds duration = 0;
  uint64_t input_files = 0;
  uint64_t input_bytes = 0;
  uint64_t kept_files = 0;
  uint64_t passing_names = 0;
  std::array<char, 40> label{};  // the name, and if there is more, a zero and the task

  [[nodiscard]] std::string name() const;
  // What tells it from the other runs of its script. May be empty.
  [[nodiscard]] std::string task() const;
};

// If the two are too long, the task keeps as much as half of the room.
std::array<char, 40> label_for(std::string_view name, std::string_view task);
uint64_t new_record_id();
std::string encode(const Record& record);
// Adds the records that are whole. False if there was anything else.
bool decode(std::string_view bytes, std::vector<Record>& records);

}  // namespace sea::history
