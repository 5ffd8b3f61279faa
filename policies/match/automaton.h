// Builds the automata that support/rule_program.h runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "support/rule_program.h"

namespace sea::policy {

struct CharacterRange {
  uint32_t first;
  uint32_t last;
};
using CharacterSet = std::vector<CharacterRange>;

CharacterSet complement(CharacterSet set);

// A piece of an automaton, entered at its first instruction and left after its last. Its jumps are relative,
// so pieces join by copying. Growing past rule_program::kMaxStates throws PatternError.
class Automaton {
 public:
  Automaton() = default;  // matches the empty string
  explicit Automaton(rule_program::Op op, uint32_t operand = 0);
  explicit Automaton(const CharacterSet& set);

  Automaton& then(const Automaton& next);
  [[nodiscard]] Automaton or_else(const Automaton& other) const;
  [[nodiscard]] Automaton repeated(size_t least, std::optional<size_t> most = {}) const;

  // Appends this as a whole rule.
  void write_rule(const Decision& decision, std::vector<RuleWord>& program, Also also = Also::nothing,
                  std::span<const RuleWord> ranges = {}) const;

 private:
  void add(RuleWord word);
  [[nodiscard]] int32_t length() const { return static_cast<int32_t>(code_.size()); }

  std::vector<RuleWord> code_;
  size_t suffix_ = 0;  // the last instructions that are ASCII characters and that every match runs through
};

}  // namespace sea::policy
