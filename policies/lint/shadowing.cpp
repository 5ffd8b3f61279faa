// A search of the product of the rules' subset automata, for a path that one rule accepts and no earlier one does.
#include "policies/lint/shadowing.h"

#include <algorithm>
#include <deque>
#include <set>
#include <string>
#include <utility>

namespace sea::policy {
namespace {

using rule_program::Op;
using rule_program::op_of;
using rule_program::operand_of;

// In states visited. The subsets can be exponentially many.
constexpr int64_t kWorkPerRule = 2'000'000;
constexpr int64_t kWorkForExample = 20'000;
constexpr int64_t kWorkInAll = 40'000'000;

// Where a path stands in its current name. Only `in_name` may end it or be followed by a slash.
enum class Shape : uint8_t { at_name, one_dot, two_dots, in_name };

Shape shape_after(Shape shape, uint32_t character) {
  if (character == '/') return Shape::at_name;
  if (character != '.') return Shape::in_name;
  return shape == Shape::at_name ? Shape::one_dot : shape == Shape::one_dot ? Shape::two_dots : Shape::in_name;
}

using States = std::vector<uint32_t>;  // places in the joined code, in order
using Position = std::pair<Shape, States>;

class Product {
 public:
  explicit Product(std::span<const std::vector<RuleWord>> programs) {
    for (std::span<const RuleWord> program : programs) {
      rule_program::CompiledRule rule{};
      rule_program::take_rule(program, rule);
      starts_.push_back(static_cast<uint32_t>(code_.size()));
      code_.insert(code_.end(), rule.code.begin(), rule.code.end());
    }
    visited_in_.resize(code_.size());
  }

  // A shortest ASCII path that the rule matches, with odd characters where any will do. Empty if none is found soon.
  std::string example(size_t rule) {
    std::set<Position> seen;
    std::deque<std::pair<Position, std::string>> pending{{{Shape::at_name, {starts_[rule]}}, ""}};
    for (int64_t work = kWorkForExample; !pending.empty() && work > 0; pending.pop_front()) {
      const auto& [position, path] = pending.front();
      if (position.first == Shape::in_name && !accepting_states(position.second, work).empty()) return path;
      const States live = closure(position.second, path.empty(), false, work);
      for (const uint32_t character : distinct_characters(live)) {
        if (character >= 0x80 || (character == '/' && position.first != Shape::in_name)) continue;
        const Position next{shape_after(position.first, character), step(live, character, work)};
        if (seen.insert(next).second) pending.emplace_back(next, path + static_cast<char>(character));
      }
    }
    return {};
  }

  Reach search(size_t rule, int64_t& work) {
    const uint32_t own = starts_[rule];
    const States start(starts_.begin(), starts_.begin() + static_cast<ptrdiff_t>(rule) + 1);
    std::set<Position> seen;
    std::set<size_t> rivals;
    // Depth first, since most rules are reachable and one path proves that.
    std::vector<Position> pending{{Shape::at_name, start}};
    for (bool at_start = true; !pending.empty(); at_start = false) {
      if (work < 0) return {Reach::undecided};
      const Position position = std::move(pending.back());
      pending.pop_back();
      if (position.first == Shape::in_name) {
        const States accepting = accepting_states(position.second, work);
        if (!accepting.empty() && accepting.front() >= own) return {Reach::reachable};
        if (!accepting.empty() && accepting.back() >= own) rivals.insert(rule_at(accepting.front()));
      }
      const States live = closure(position.second, at_start, false, work);
      const States own_live(std::ranges::lower_bound(live, own), live.end());
      for (const uint32_t character : distinct_characters(live)) {
        if (character == '/' && position.first != Shape::in_name) continue;
        if (work < 0 || step(own_live, character, work).empty()) continue;
        Position next{shape_after(position.first, character), step(live, character, work)};
        drop_needless(next.second, own);
        if (seen.insert(next).second) pending.push_back(std::move(next));
      }
    }
    if (work < 0) return {Reach::undecided};
    return {rivals.empty() ? Reach::impossible : Reach::shadowed, {rivals.begin(), rivals.end()}};
  }

 private:
  [[nodiscard]] size_t rule_at(uint32_t state) const {
    return std::ranges::upper_bound(starts_, state) - starts_.begin() - 1;
  }

  // Once an earlier rule takes all that may follow, the others do not matter.
  void drop_needless(States& states, uint32_t own) const {
    const auto winner =
        std::ranges::find_if(states, [&](uint32_t state) { return op_of(code_[state]) == Op::accept_rest; });
    if (winner == states.end() || *winner >= own) return;
    std::erase_if(states, [&, kept = *winner](uint32_t state) { return state < own && state != kept; });
  }

  // The states that take a character or accept, after all moves that take none.
  States closure(States pending, bool at_start, bool at_end, int64_t& work) {
    States reached;
    for (++pass_; !pending.empty(); --work) {
      const uint32_t state = pending.back();
      pending.pop_back();
      if (std::exchange(visited_in_[state], pass_) == pass_) continue;
      const Op op = op_of(code_[state]);
      if (op == Op::fork || op == Op::jump) pending.push_back(state + operand_of(code_[state]));
      if (op == Op::fork || (op == Op::at_start && at_start) || (op == Op::at_end && at_end))
        pending.push_back(state + 1);
      if (op <= Op::ranges || op >= Op::accept_rest) reached.push_back(state);
    }
    std::ranges::sort(reached);
    return reached;
  }

  States accepting_states(const States& states, int64_t& work) {
    States reached = closure(states, false, true, work);
    std::erase_if(reached, [&](uint32_t state) { return op_of(code_[state]) < Op::accept_rest; });
    return reached;
  }

  [[nodiscard]] std::span<const RuleWord> bounds_of(uint32_t state) const {
    return std::span{code_}.subspan(state + 1, op_of(code_[state]) == Op::ranges ? operand_of(code_[state]) : 0);
  }

  // One of each run of characters that these states cannot tell apart.
  [[nodiscard]] std::set<uint32_t> distinct_characters(const States& live) const {
    std::set<uint32_t> firsts{1, '.', '/', '/' + 1};
    for (const uint32_t state : live) {
      const auto operand = static_cast<uint32_t>(operand_of(code_[state]));
      if (op_of(code_[state]) == Op::character) firsts.insert({operand, operand + 1});
      const std::span<const RuleWord> bounds = bounds_of(state);
      for (size_t index = 0; index < bounds.size(); ++index) firsts.insert(bounds[index] + (index % 2 == 0 ? 0 : 1));
    }
    std::erase_if(firsts,
                  [](uint32_t character) { return character == 0 || character > rule_program::kLastCharacter; });
    return firsts;
  }

  States step(const States& live, uint32_t character, int64_t& work) const {
    States next;
    for (const uint32_t state : live) {
      const Op op = op_of(code_[state]);
      const std::span<const RuleWord> bounds = bounds_of(state);
      bool takes = op == Op::any || (op == Op::any_but_slash && character != '/') ||
                   (op == Op::character && character == static_cast<uint32_t>(operand_of(code_[state])));
      for (size_t index = 0; index + 1 < bounds.size(); index += 2)
        takes |= bounds[index] <= character && character <= bounds[index + 1];
      if (takes) next.push_back(state + 1 + static_cast<uint32_t>(bounds.size()));
      if (op == Op::accept_rest) next.push_back(state);
      work -= 1 + std::ssize(bounds) / 2;
    }
    return next;
  }

  std::vector<RuleWord> code_;
  std::vector<uint32_t> starts_;
  std::vector<uint64_t> visited_in_;
  uint64_t pass_ = 0;
};

}  // namespace

std::vector<Reach> reach_of(std::span<const std::vector<RuleWord>> programs) {
  Product product{programs};
  std::vector<Reach> verdicts;
  int64_t left = kWorkInAll;
  for (size_t rule = 0; rule < programs.size(); ++rule) {
    const std::string path = product.example(rule);
    const auto takes_it = [&](const auto& program) { return decision_for(program, path).rule != Decision::kNoRule; };
    if (!path.empty() && std::ranges::none_of(programs.first(rule), takes_it)) {
      verdicts.push_back({Reach::reachable});
      continue;
    }
    // Some is kept for each later rule.
    const int64_t allowed =
        std::min(kWorkPerRule, left / std::min<int64_t>(static_cast<int64_t>(programs.size() - rule), 16));
    int64_t work = allowed;
    verdicts.push_back(product.search(rule, work));
    left -= allowed - std::max<int64_t>(work, 0);
  }
  return verdicts;
}

}  // namespace sea::policy
