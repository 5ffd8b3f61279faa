// The syntax that globs and regular expressions share: characters, variables and [sets].
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "policies/match/pattern.h"
#include "policies/rules/policy.h"

namespace sea::policy {

inline constexpr size_t kMaxPatternBytes = 4096;
inline constexpr size_t kMaxPatternDepth = 16;  // of braces or parentheses

void check_depth(size_t depth);
[[noreturn]] void refuse_absolute();
[[noreturn]] void refuse_parent();

class PatternReader {
 public:
  PatternReader(std::string_view pattern, PatternKind kind, Lookup lookup);

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] bool sees_one_of(std::string_view characters) const;
  bool skip(std::string_view text);

  uint32_t take_character();
  // The character after a backslash.
  uint32_t take_escaped();
  // The value of the ${variable} that comes next, if one does.
  std::optional<std::string> take_variable();
  // What follows a "[", up to its "]".
  CharacterSet take_set();

 private:
  uint32_t take_set_member();
  CharacterSet take_named_class();

  std::string_view rest_;
  PatternKind kind_;
  Lookup lookup_;
};

}  // namespace sea::policy
