// What the history keeps of one run. docs/history.md describes the format.
#pragma once

#include <string>
#include <vector>

#include "policies/predictor/model.h"
#include "support/sys.h"

namespace sea::history {

// Cut to this size, and then without a final zero.
using Label = std::array<char, 40>;
Label label_of(std::string_view text);
std::string text_of(const Label& label);

struct Record {
  uint64_t id = 0;      // its end, in nanoseconds, with random low bits
  uint64_t family = 0;  // see JobIdentity
  predictor::Run run;
  uint64_t input_files = 0;
  uint64_t input_bytes = 0;
  uint64_t kept_files = 0;
  uint64_t passing_names = 0;
  Label label{};
  Label batch_job{};  // the scheduler's name for it, if any

  [[nodiscard]] std::string name() const { return text_of(label); }
};

// A predictor::Past, for as long as the records last.
std::vector<const predictor::Run*> runs_of(const std::vector<Record>& records);

uint64_t record_id(Nanoseconds ended_at, uint64_t salt);
uint64_t new_record_id();
std::string encode(const Record& record);
// Takes the records that are whole, of any version, from `bytes`. False if there was anything else.
// If more bytes are to follow, it leaves those that may be the start of a record.
bool decode(std::string_view& bytes, bool more_follow, std::vector<Record>& records);

}  // namespace sea::history
