// Policy files: parsed into plain data, then compiled for one job. Nothing here has a side effect.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <string_view>
#include <vector>

#include "support/nanoseconds.h"
#include "support/rule_program.h"

namespace sea::policy {

inline constexpr size_t kMaxPolicyBytes = 256 * 1024;
inline constexpr size_t kMaxRules = 1000;
inline constexpr size_t kMaxRanges = 256;
inline constexpr uint64_t kFurthestRange = uint64_t{1} << 41;
inline constexpr size_t kMaxProgramWords = 64 * 1024;  // compile() never returns more

struct FlushSettings {
  Nanoseconds delay = 5 * kSecond;        // may be zero
  Nanoseconds checkpoint = 30 * kSecond;  // never zero
  bool delay_is_given = false;
};

struct PrefetchSettings {
  int64_t budget = 0;             // bytes fetched and not yet opened; 0 leaves it to the tiers' sizes
  std::optional<bool> automatic;  // by default, only if no rule prefetches
};

// Each is for one second; 0 means no cap.
struct Limits {
  int64_t bandwidth = 0;
  int64_t requests = 0;
};

enum class PatternKind : uint8_t { glob, regex };

struct Rule {
  std::string pattern;  // as written, before variables are replaced
  PatternKind kind = PatternKind::glob;
  Action action = Action::flush;
  bool prefetch = false;
  int64_t expected_size = 0;  // of each file, in bytes
  size_t line = 0;            // of the pattern
  Also also = Also::nothing;  // with Also::prefetch, `prefetch` is set too
  bool narrow = false;
  std::vector<RuleWord> ranges;  // the only parts to prefetch: starts and ends in kibibytes, in order and apart
  bool stable = false;
  bool early = false;
  bool lazy = false;

  [[nodiscard]] bool only_changes_speed() const {
    return !narrow && !stable && (action == Action::flush || action == Action::move || action == Action::defer);
  }
};

struct Policy {
  bool learned = false;  // then a rule whose variable is unusable is left out, and not refused
  FlushSettings flush;
  PrefetchSettings prefetch;
  Limits limits;
  std::vector<Rule> rules;
  std::vector<std::string> warnings;  // each ready to show: "FILE:LINE: ..."
  std::string source_name;
  std::string text;  // with plain newlines and no byte-order mark

  [[nodiscard]] bool prefetches_automatically() const;
};

// What ${NAME} and ${1} in a pattern stand for.
struct Variables {
  std::map<std::string, std::string> environment;
  std::vector<std::string> arguments;  // the job's command; [0] is the program
};

// Finds every parse error that does not depend on a variable's value. Throws Refusal: "FILE:LINE: cause; cure".
Policy parse(std::string_view text, const std::string& source_name);

// The program for decide(), which is empty if there are no rules. Throws Refusal, with the rule's line.
// `left_out` gets a message for each rule of a learned policy that does not apply to this job.
std::vector<RuleWord> compile(const Policy& policy, const Variables& variables,
                              std::vector<std::string>* left_out = nullptr);

std::string_view name_of(Action action);

}  // namespace sea::policy
