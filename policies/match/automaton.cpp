#include "policies/match/automaton.h"

#include <algorithm>
#include <bit>
#include <string>

#include "policies/rules/parse_error.h"

namespace sea::policy {

using rule_program::instruction;
using rule_program::Op;

constexpr uint32_t kFieldMask = 0xfff;  // the width of Header's counts

CharacterSet complement(CharacterSet set) {
  std::ranges::sort(set, {}, &CharacterRange::first);
  CharacterSet gaps;
  uint32_t next = 0;
  for (const auto [first, last] : set) {
    if (first > next) gaps.push_back({next, first - 1});
    next = std::max(next, last + 1);
  }
  if (next <= rule_program::kLastCharacter) gaps.push_back({next, rule_program::kLastCharacter});
  return gaps;
}

Automaton::Automaton(Op op, uint32_t operand)
    : code_{instruction(op, static_cast<int32_t>(operand))}, suffix_{op == Op::character && operand < 0x80 ? 1U : 0U} {}

Automaton::Automaton(const CharacterSet& set) : Automaton{Op::ranges, static_cast<uint32_t>(2 * set.size())} {
  for (const auto [first, last] : set) {
    add(first);
    add(last);
  }
}

void Automaton::add(RuleWord word) {
  // One state is kept for the final `accept`.
  if (code_.size() + 1 >= rule_program::kMaxStates) {
    throw PatternError{"it needs more than " + std::to_string(rule_program::kMaxStates) +
                       " states; split it into several rules, or use fewer repeats"};
  }
  code_.push_back(word);
}

Automaton& Automaton::then(const Automaton& next) {
  for (const RuleWord word : next.code_) add(word);
  suffix_ = next.suffix_ + (next.suffix_ == next.code_.size() ? suffix_ : 0);
  return *this;
}

Automaton Automaton::or_else(const Automaton& other) const {
  Automaton either;
  either.add(instruction(Op::fork, length() + 2));
  either.then(*this).add(instruction(Op::jump, other.length() + 1));
  either.then(other).suffix_ = 0;
  return either;
}

Automaton Automaton::repeated(size_t least, std::optional<size_t> most) const {
  Automaton row;
  for (size_t i = 0; i < least; ++i) row.then(*this);
  if (most) {
    for (size_t i = least; i < *most; ++i) {
      row.add(instruction(Op::fork, length() + 1));
      row.then(*this);
    }
  } else if (least > 0) {
    row.add(instruction(Op::fork, -length()));
  } else {
    row.add(instruction(Op::fork, length() + 2));
    row.then(*this).add(instruction(Op::jump, -length() - 1));
  }
  row.suffix_ = 0;
  return row;
}

void Automaton::write_rule(const Decision& decision, std::vector<RuleWord>& program, Also also,
                           std::span<const RuleWord> ranges) const {
  const rule_program::Header header{.action = static_cast<uint32_t>(decision.action) & 0xf,
                                    .stable = decision.stable,
                                    .also = static_cast<uint32_t>(also) & 3,
                                    .prefetch = decision.prefetch,
                                    .states = static_cast<uint32_t>(code_.size() + 1) & kFieldMask,
                                    .suffix = static_cast<uint32_t>(suffix_) & kFieldMask,
                                    .rule = decision.rule & 0xffff,
                                    .narrow = decision.narrow,
                                    .early = decision.early,
                                    .lazy = decision.lazy,
                                    .range_words = static_cast<uint32_t>(ranges.size()) & 0x1fff,
                                    .expected_kibibytes = static_cast<uint32_t>(
                                        std::min<int64_t>((decision.expected_size + 1023) >> 10, UINT32_MAX))};
  for (const RuleWord word : std::bit_cast<rule_program::HeaderWords>(header)) program.push_back(word);
  program.insert(program.end(), code_.begin(), code_.end());
  program.push_back(instruction(Op::accept));
  program.insert(program.end(), ranges.begin(), ranges.end());
}

}  // namespace sea::policy
