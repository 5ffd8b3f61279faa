// A policy's rules in the form that the job's own processes evaluate: plain data in shared memory.
//
// A program is a row of rules. A rule is a header, then a Thompson automaton with one state per
// instruction. All live states advance together, so no pattern can make the matcher backtrack.
// This runs inside the preload library: no heap, no exceptions, nothing from the C++ runtime.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace sea {

// Stored in a run's table: never renumber.
enum class Action : uint8_t { flush, move, defer, scratch, direct, leave, pack };

// Whether such a file goes to the base under its own name only if it has to.
constexpr bool stays_local(Action action) {
  return action == Action::scratch || action == Action::leave || action == Action::pack;
}

// A rule with one of these decides nothing. It adds this to what a later rule decides.
enum class Also : uint8_t { nothing, prefetch, evict };

// One word of a compiled rule program. Position-independent.
using RuleWord = uint32_t;

namespace rule_program {

// Bounds the matcher's stack, which holds three sets of this many bits.
inline constexpr size_t kMaxStates = 2048;

// A byte that is no part of valid UTF-8 is a character of its own, numbered from here.
inline constexpr uint32_t kStrayBytes = 0x110000;
inline constexpr uint32_t kLastCharacter = kStrayBytes + 0xff;

// Removes the first character from `text`, which is not empty, and returns it.
constexpr uint32_t take_character(std::string_view& text) {
  const uint32_t lead = static_cast<unsigned char>(text[0]);
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const size_t tail = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : lead >= 0xc0 ? 1 : 0;
  if (tail == 0 || text.size() < tail) return kStrayBytes + lead;
  uint32_t point = lead & (0x3fU >> tail);
  for (size_t i = 0; i < tail; ++i) {
    const uint32_t next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return kStrayBytes + lead;
    point = point << 6 | (next & 0x3f);
  }
  const uint32_t smallest = tail == 1 ? 0x80 : tail == 2 ? 0x800 : 0x10000;
  if (point < smallest || point >= kStrayBytes || (point >= 0xd800 && point <= 0xdfff)) return kStrayBytes + lead;
  text.remove_prefix(tail);
  return point;
}

enum class Op : uint8_t {
  character,      // takes the character in the operand
  any,            // takes any character
  any_but_slash,  // takes any character of a name
  ranges,         // takes a character within one of the (first, last) pairs in the next `operand` words
  fork,           // goes on both to the next state and `operand` states away
  jump,           // goes `operand` states away
  at_start,       // goes on only at the start of the path
  at_end,         // goes on only at its end
  accept_rest,    // matches, whatever is left of the path
  accept,         // matches if nothing is left
};

constexpr RuleWord instruction(Op op, int32_t operand = 0) {
  return static_cast<RuleWord>(operand) << 8 | static_cast<RuleWord>(op);
}
constexpr Op op_of(RuleWord word) { return static_cast<Op>(word & 0xff); }
constexpr int32_t operand_of(RuleWord word) { return static_cast<int32_t>(word) >> 8; }

struct Header {
  uint32_t action : 4;
  uint32_t stable : 1;
  uint32_t also : 2;
  uint32_t prefetch : 1;
  uint32_t states : 12;
  uint32_t suffix : 12;  // every match ends with this many ASCII characters: the instructions before the last
  uint32_t rule : 16;    // its place in the policy
  uint32_t narrow : 1;
  uint32_t early : 1;
  uint32_t lazy : 1;
  uint32_t range_words : 13;  // these follow the automaton: each range's start and end, in kibibytes
  uint32_t expected_kibibytes;
};
using HeaderWords = std::array<RuleWord, sizeof(Header) / sizeof(RuleWord)>;
static_assert(kMaxStates < 1 << 12);

class StateSet {
 public:
  explicit StateSet(size_t states) : words_{(states + 63) / 64} { clear(); }

  void clear() {
    for (size_t i = 0; i < words_; ++i) bits_[i] = 0;
  }
  // Returns whether the state is new to the set.
  bool insert(size_t state) {
    const uint64_t bit = uint64_t{1} << (state % 64);
    const bool is_new = (bits_[state / 64] & bit) == 0;
    bits_[state / 64] |= bit;
    return is_new;
  }
  // Removes the lowest state into `state`, unless the set is empty.
  bool take(size_t& state) {
    for (size_t i = 0; i < words_; ++i) {
      if (bits_[i] == 0) continue;
      state = i * 64 + std::countr_zero(bits_[i]);
      bits_[i] &= bits_[i] - 1;
      return true;
    }
    return false;
  }

 private:
  size_t words_;
  std::array<uint64_t, kMaxStates / 64> bits_;
};

// One walk of one rule's automaton along one path.
class Matcher {
 public:
  Matcher(std::span<const RuleWord> code, size_t first_state)
      : code_{code}, seen_{code.size()}, pending_{code.size()}, next_{code.size()} {
    advance_to(first_state);
  }

  // With `or_longer`, also whether some longer path that starts this way could be accepted.
  bool accepts(std::string_view rest, bool at_start, bool or_longer = false) {
    for (;; at_start = false) {
      size_t state = 0;
      if (!next_.take(state)) return false;
      if (or_longer && rest.empty()) return true;
      seen_.clear();
      do {
        visit(state);
      } while (next_.take(state));
      const uint32_t character = rest.empty() ? kEnd : take_character(rest);
      while (pending_.take(state)) {
        if (step(state, character, at_start)) return true;
      }
      if (character == kEnd) return false;
    }
  }

 private:
  static constexpr uint32_t kEnd = kLastCharacter + 1;

  // Both check the state, since a job can scribble on the memory that holds the program.
  void visit(size_t state) {
    if (state < code_.size() && seen_.insert(state)) pending_.insert(state);
  }
  void advance_to(size_t state) {
    if (state < code_.size()) next_.insert(state);
  }

  // Returns whether the path is accepted.
  bool step(size_t state, uint32_t character, bool at_start) {
    const int32_t operand = operand_of(code_[state]);
    const size_t following = state + 1;
    switch (op_of(code_[state])) {
      case Op::character:
        if (character == static_cast<uint32_t>(operand)) advance_to(following);
        break;
      case Op::any:
        advance_to(following);
        break;
      case Op::any_but_slash:
        if (character != '/') advance_to(following);
        break;
      case Op::ranges:
        for (size_t i = following; i < following + operand && i + 1 < code_.size(); i += 2) {
          if (character >= code_[i] && character <= code_[i + 1]) advance_to(following + operand);
        }
        break;
      case Op::fork:
        visit(following);
        [[fallthrough]];
      case Op::jump:
        visit(state + operand);
        break;
      case Op::at_start:
        if (at_start) visit(following);
        break;
      case Op::at_end:
        if (character == kEnd) visit(following);
        break;
      case Op::accept_rest:
        return true;
      case Op::accept:
        return character == kEnd;
    }
    return false;
  }

  std::span<const RuleWord> code_;
  StateSet seen_;     // reached at this character
  StateSet pending_;  // reached, and still to be stepped
  StateSet next_;     // waiting for the next character
};

// Most paths differ from a pattern in its literal start or end, and never reach the automaton.
inline bool matches(std::span<const RuleWord> code, size_t suffix, std::string_view path) {
  size_t state = 0;
  std::string_view rest = path;
  for (; state < code.size() && op_of(code[state]) == Op::character; ++state) {
    if (rest.empty() || take_character(rest) != static_cast<uint32_t>(operand_of(code[state]))) return false;
  }
  if (suffix > path.size() || suffix >= code.size()) return false;
  for (size_t back = 1; back <= suffix; ++back) {
    if (static_cast<unsigned char>(path[path.size() - back]) != operand_of(code[code.size() - 1 - back])) return false;
  }
  return Matcher{code, state}.accepts(rest, state == 0);
}

struct CompiledRule {
  Header header;
  std::span<const RuleWord> code;
  std::span<const RuleWord> ranges;
};

// Takes the first rule off a program. False if there is none.
inline bool take_rule(std::span<const RuleWord>& program, CompiledRule& rule) {
  HeaderWords words;
  if (program.size() < words.size()) return false;
  for (size_t index = 0; index < words.size(); ++index) words[index] = program[index];
  rule.header = std::bit_cast<Header>(words);
  const size_t size = words.size() + rule.header.states + rule.header.range_words;
  if (size > program.size() || rule.header.states > kMaxStates) return false;
  rule.code = program.subspan(words.size(), rule.header.states);
  rule.ranges = program.subspan(words.size() + rule.header.states, rule.header.range_words);
  program = program.subspan(size);
  return true;
}

}  // namespace rule_program

// What a policy says of one path.
struct Decision {
  static constexpr uint32_t kNoRule = UINT32_MAX;
  Action action = Action::flush;
  bool prefetch = false;
  uint32_t rule = kNoRule;
  int64_t expected_size = 0;  // in bytes, or 0 if there is no telling
  uint32_t prefetch_rule = kNoRule;
  bool narrow = false;
  bool stable = false;          // no other job changes or locks it
  bool early = false;           // its first version does not wait for the policy's delay
  bool lazy = false;            // its rule prefetches only once the job has opened one of its files
  uint32_t packed_size = 0;     // with Action::pack, how much of the path names the packed directory
  bool is_top_of_pack = false;  // that is all of it
};

// By the first rule without `also` that matches `path`, which is relative to the base.
// Takes time linear in the path's length, allocates nothing, and is safe in a signal handler.
inline Decision first_decision_for(std::span<const RuleWord> program, std::string_view path) {
  Decision decision;
  bool evicts = false;
  for (rule_program::CompiledRule rule{}; rule_program::take_rule(program, rule);) {
    const rule_program::Header& header = rule.header;
    if (!rule_program::matches(rule.code, header.suffix, path)) continue;
    if (header.prefetch != 0 && !decision.prefetch) {
      decision.prefetch = true;
      decision.prefetch_rule = header.rule;
      decision.lazy = header.lazy != 0;
    }
    evicts |= static_cast<Also>(header.also) == Also::evict;
    if (static_cast<Also>(header.also) != Also::nothing) continue;
    decision.action = static_cast<Action>(header.action);
    decision.rule = header.rule;
    decision.narrow = header.narrow != 0;
    decision.stable = header.stable != 0;
    decision.early = header.early != 0;
    decision.expected_size = int64_t{header.expected_kibibytes} << 10;
    break;
  }
  if (evicts && decision.action == Action::flush) decision.action = Action::move;
  if (evicts && decision.action == Action::leave) decision.action = Action::scratch;
  decision.prefetch &= decision.action != Action::direct;
  return decision;
}

// The shortest start of `path` that a pack rule decides, if there is one.
inline std::string_view packed_directory_in(std::span<const RuleWord> program, std::string_view path) {
  bool packs = false;
  std::span<const RuleWord> rest = program;
  for (rule_program::CompiledRule rule{}; !packs && rule_program::take_rule(rest, rule);)
    packs = static_cast<Action>(rule.header.action) == Action::pack;
  for (size_t end = 1; packs && end <= path.size(); ++end) {
    const std::string_view start{path.data(), end};
    if ((end == path.size() || path[end] == '/') && first_decision_for(program, start).action == Action::pack)
      return start;
  }
  return {};
}

// The same, but a pack rule also decides all that is below a directory which it matches, unless an earlier rule does.
inline Decision decision_for(std::span<const RuleWord> program, std::string_view path) {
  const Decision own = first_decision_for(program, path);
  const std::string_view directory = packed_directory_in(program, path);
  if (directory.empty()) return own;
  Decision packed = first_decision_for(program, directory);
  packed.packed_size = static_cast<uint32_t>(directory.size());
  packed.is_top_of_pack = directory.size() == path.size();
  return own.rule < packed.rule && own.action != Action::pack ? own : packed;
}

inline Action decide(std::span<const RuleWord> program, std::string_view path) {
  return decision_for(program, path).action;
}

}  // namespace sea
