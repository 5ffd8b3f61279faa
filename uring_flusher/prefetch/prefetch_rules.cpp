#include "uring_flusher/prefetch/prefetch_rules.h"

namespace sea::mover {
namespace {

using rule_program::CompiledRule;

constexpr size_t kMostNames = 1'000'000;
constexpr size_t kLongestQueue = 16'384;  // enough for all the files whose order the history keeps
constexpr size_t kDeepest = 64;

// The ASCII text that every match starts with, and whether that is the whole of it.
std::pair<std::string, bool> literal_start(const CompiledRule& rule) {
  using rule_program::Op;
  std::string text;
  for (const RuleWord word : rule.code) {
    const Op op = rule_program::op_of(word);
    if (op != Op::character || rule_program::operand_of(word) >= 0x80) return {text, op == Op::accept};
    text += static_cast<char>(rule_program::operand_of(word));
  }
  return {text, false};
}

class RuleWalk {
 public:
  RuleWalk(Context& context, Fetcher& fetcher, const CompiledRule& rule)
      : context_{context}, fetcher_{fetcher}, scanner_{context}, rule_{rule} {}

  struct Start {
    std::string path;  // relative to the base; a directory's is empty or ends with a slash
    DirectoryScanner::Name found;
    std::vector<DirectoryScanner::Name> names;
  };

  // The part that need not wait for earlier rules.
  Task<> find_start(Handle<Entry> root) {
    const std::pair<std::string, bool> literal = literal_start(rule_);
    start_.path = literal.second ? literal.first : literal.first.substr(0, literal.first.rfind('/') + 1);
    start_.found = {{}, root, Kind::directory};
    if (!start_.path.empty()) start_.found = co_await scanner_.follow(root, start_.path);
    if (!literal.second && start_.found.kind == Kind::directory)
      start_.names = co_await scanner_.list(start_.found.entry, kMostNames);
    co_return {};
  }

  Task<> walk() {
    if (start_.found.kind == Kind::file && decides(start_.path)) fetcher_.add(start_.found.entry, rule_.ranges);
    co_await walk(start_.found.entry, start_.path, std::move(start_.names), 0);
    co_return {};
  }

 private:
  [[nodiscard]] bool decides(const std::string& path) const {
    const Decision decision = decision_for(view::rules_of(context_.table), path);
    return decision.prefetch && decision.prefetch_rule == rule_.header.rule;
  }
  [[nodiscard]] bool could_match_below(const std::string& path) const {
    return rule_program::Matcher{rule_.code, 0}.accepts(path, true, true);
  }

  Task<> walk(Handle<Entry> directory, std::string path, std::vector<DirectoryScanner::Name> names, size_t depth) {
    std::erase_if(names, [&](const DirectoryScanner::Name& each) {
      return each.kind == Kind::directory ? depth == kDeepest || !could_match_below(path + each.name + '/')
                                          : !decides(path + each.name);
    });
    for (size_t first = 0; first < names.size() && !fetcher_.stopped(); first += kDepth) {
      const size_t count = std::min(kDepth, names.size() - first);
      std::vector<std::vector<DirectoryScanner::Name>> below(count);
      auto look_at = [&](size_t index) -> Task<> {
        DirectoryScanner::Name& each = names[first + index];
        if (each.kind == Kind::directory) {
          below[index] = co_await scanner_.list(each.entry, kMostNames);
        } else if (each.kind != Kind::file) {
          const DirectoryScanner::Name target = co_await scanner_.follow(directory, each.name);
          each.entry = target.entry;
          each.kind = target.kind == Kind::file ? Kind::file : Kind::none;
        }
        co_return {};
      };
      co_await in_parallel(count, kDepth, look_at);
      for (size_t index = 0; index < count; ++index) {
        const DirectoryScanner::Name& each = names[first + index];
        if (each.kind == Kind::file) fetcher_.add(each.entry, rule_.ranges);
        if (!below[index].empty())
          co_await walk(each.entry, path + each.name + '/', std::move(below[index]), depth + 1);
      }
      for (Backoff backoff{kMillisecond, kSecond}; fetcher_.waiting() > kLongestQueue && !fetcher_.stopped();) {
        fetcher_.note_all_found();  // all that there is room for
        co_await context_.loop.sleep(backoff.next_pause());
      }
    }
    co_return {};
  }

  Context& context_;
  Fetcher& fetcher_;
  DirectoryScanner scanner_;
  CompiledRule rule_;
  Start start_;
};

Task<> walk_rules(Context& context, Fetcher& fetcher, std::vector<CompiledRule> rules) {
  const view::Settings& settings = context.table.settings();
  std::deque<RuleWalk> walks;
  for (const CompiledRule& rule : rules) {
    for (size_t base = 0; base < settings.base_count; ++base) walks.emplace_back(context, fetcher, rule);
  }
  auto find_start = [&](size_t index) {
    return walks[index].find_start(settings.bases[index % settings.base_count].root);
  };
  co_await in_parallel(walks.size(), kDepth, find_start);
  for (RuleWalk& walk : walks) co_await walk.walk();
  fetcher.note_all_found();
  co_return {};
}

}  // namespace

Task<> prefetch_by_rules(Context& context, Fetcher& fetcher) {
  std::vector<CompiledRule> at_once;
  std::map<uint32_t, CompiledRule> lazy;
  std::span<const RuleWord> program = view::rules_of(context.table);
  for (CompiledRule rule{}; rule_program::take_rule(program, rule);) {
    if (rule.header.prefetch == 0) continue;
    if (rule.header.lazy != 0) lazy.emplace(uint32_t{rule.header.rule}, rule);
    if (rule.header.lazy == 0) at_once.push_back(rule);
  }
  if (!lazy.empty()) {
    fetcher.on_rule_matched = [&context, &fetcher, lazy](uint32_t place) mutable {
      if (const auto rule = lazy.extract(place)) context.loop.spawn(walk_rules(context, fetcher, {rule.mapped()}));
    };
  }
  return walk_rules(context, fetcher, std::move(at_once));
}

}  // namespace sea::mover
