#include "policies/learner/cover.h"

#include <algorithm>
#include <unordered_set>

#include "policies/learner/inputs.h"
#include "policies/learner/trial.h"

namespace sea::learner {
namespace {

constexpr size_t kMostSteps = 24;
constexpr size_t kMostFamilies = 2000;
constexpr size_t kDeepest = 12;  // directories above a name that are tried

// What a temporary name starts with: a word or variable and the mark after it, or Python's "tmp".
std::optional<std::string> stem_of(Tokens name) {
  size_t first = 0;
  while (first < name.size() && name[first].kind == Token::mark) ++first;
  if (first == name.size()) return {};
  if (name[first].text.starts_with("tmp") && name[first].kind != Token::variable)
    return exact_glob(name.first(first)) + "tmp";
  if (first + 1 == name.size() || (name[first].kind != Token::word && name[first].kind != Token::variable)) return {};
  return loose_glob(name.first(first + (name[first + 1].kind == Token::mark ? 2 : 1)));
}

std::string then_anything(const std::string& glob) {
  return glob.ends_with('*') && !glob.ends_with("\\*") ? glob : glob + '*';
}

// Widest first. A random word is not always recognised, so the first few do not rely on that.
std::vector<std::string> globs_for_name(Tokens name, bool is_directory) {
  if (is_directory && name.size() == 1 && name[0].kind == Token::word && name[0].text.size() < 9)
    return {exact_glob(name)};
  std::vector<std::string> globs;
  const size_t end = start_of_extension(name);
  const std::string extension = exact_glob(name.subspan(end));
  if (!extension.empty()) globs.push_back('*' + extension);
  if (const auto stem = stem_of(name)) globs.push_back(then_anything(*stem) + extension);
  size_t last_word = end;
  while (last_word > 0 && name[last_word - 1].kind != Token::mark) --last_word;
  if (last_word > 1) globs.push_back(then_anything(loose_glob(name.first(last_word))) + extension);
  if (const std::string loose = loose_glob(name); loose != "*" || name[0].kind != Token::random) globs.push_back(loose);
  std::string by_length;
  for (const Token& token : name)
    by_length += token.kind == Token::random ? std::string(token.text.size(), '?') : exact_glob({&token, 1});
  globs.push_back(by_length);
  return globs;
}

class Coverer {
 public:
  Coverer(const Observations& seen, NameTest wanted, NameTest spared) : seen_{seen}, open_{families_of(seen, wanted)} {
    if (open_.empty()) return;
    open_.resize(std::min(open_.size(), kMostFamilies));
    spared_ = sample_of(families_of(seen, spared));
    for (const Name& name : seen.names) {
      if (name.fate == Fate::passing_directory) passing_directories_.insert(name.path);
    }
  }

  std::vector<Draft> cover() && {
    std::vector<Draft> drafts;
    for (size_t step = 0; step < kMostSteps && !open_.empty(); ++step) {
      Draft best = best_of(wide_patterns(open_.front().example()));
      if (best.patterns.empty()) best = best_of({narrow_pattern(open_.front(), seen_)});
      open_.erase(open_.begin());
      if (best.patterns.empty()) continue;
      const Trial trial{best.patterns[0], seen_};
      std::erase_if(open_, [&](const Family& family) { return covers(trial, family); });
      drafts.push_back(std::move(best));
    }
    std::ranges::stable_sort(drafts, {}, [](const Draft& draft) { return draft.patterns[0].directory; });
    return drafts;
  }

 private:
  static bool covers(const Trial& trial, const Family& family) {
    return trial.matches(family.example()) && trial.matches(*family.members.back());
  }

  // Whole directories from the top down, then names in this one's directory, then names at any depth.
  [[nodiscard]] std::vector<Pattern> wide_patterns(const Name& name) const {
    const std::vector<Token> all = tokenize(name, seen_);
    const Tokens tokens{all};
    const bool is_directory = name.fate == Fate::passing_directory;
    std::vector<Pattern> patterns;
    std::vector<std::string> parents;
    size_t start = 0;
    for (size_t end = 0; end <= tokens.size() && parents.size() < kDeepest; ++end) {
      if (end < tokens.size() ? tokens[end].kind != Token::slash : !is_directory) continue;
      const size_t length = end < tokens.size() ? tokens[end].text.data() - name.path.data() : name.path.size();
      const Tokens directory = tokens.subspan(start, end - start);
      parents.push_back(loose_glob(tokens.first(start)));
      start = end + 1;
      if (directory.empty()) continue;
      if (!passing_directories_.contains(std::string_view{name.path}.substr(0, length))) {
        patterns.push_back({parents.back(), loose_glob(directory) + "/**"});
        continue;
      }
      for (const std::string& glob : globs_for_name(directory, true))
        patterns.push_back({parents.back(), glob + "{,/**}"});
    }
    const size_t last = start_of_name(tokens);
    if (last == tokens.size()) return patterns;
    const std::vector<std::string> globs = globs_for_name(tokens.subspan(last), is_directory);
    for (const std::string& glob : globs) patterns.push_back({loose_glob(tokens.first(last)), glob});
    for (size_t depth = std::min<size_t>(parents.size(), 3); depth-- > 0;) {
      for (const std::string& glob : globs)
        patterns.push_back({parents[depth] + "**/", glob + (is_directory ? "{,/**}" : "")});
    }
    return patterns;
  }

  // The first of those that cover the most, with the heaviest open family among it.
  [[nodiscard]] Draft best_of(const std::vector<Pattern>& patterns) const {
    Draft best;
    for (const Pattern& pattern : patterns) {
      if (pattern.glob().size() > kLongestGlob) continue;
      const Trial trial{pattern, seen_};
      if (!covers(trial, open_.front()) || trial.matches_any(spared_)) continue;
      uint64_t weight = 0;
      for (const Family& family : open_) weight += covers(trial, family) ? family.weight : 0;
      if (weight > best.weight) best = {{pattern}, weight};
    }
    return best;
  }

  const Observations& seen_;
  std::vector<Family> open_;  // not covered yet, heaviest first
  std::vector<const Name*> spared_;
  std::unordered_set<std::string_view> passing_directories_;
};

}  // namespace

std::vector<Draft> cover(const Observations& seen, NameTest wanted, NameTest spared) {
  return Coverer{seen, wanted, spared}.cover();
}

}  // namespace sea::learner
