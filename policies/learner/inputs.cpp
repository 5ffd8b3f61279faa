#include "policies/learner/inputs.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "policies/learner/digits.h"
#include "policies/learner/ranges.h"
#include "policies/learner/trial.h"

namespace sea::learner {
namespace {

constexpr size_t kMostPatterns = 40;
constexpr size_t kMostTries = 400;
constexpr size_t kMostNamed = 12;  // names that a glob spells out

bool has_variable(Tokens tokens) { return std::ranges::count(tokens, Token::variable, &Token::kind) > 0; }

// Whether the job listed the directory in which the name at `at` lies, and so took what it found there.
bool was_listed(const Name& name, size_t at, const Observations& seen) {
  const std::string_view path = name.path;
  return seen.jobs[name.job].listed.contains(path.substr(0, path.substr(0, at).rfind('/') + 1));
}

// The numbers at each place in a family's names.
class Places {
 public:
  Places(const Family& family, const Observations& seen)
      : tokens_{tokenize(family.example(), seen)}, places_(tokens_.size()) {
    for (const Name* member : family.members) {
      const std::vector<Token> tokens = tokenize(*member, seen);
      for (size_t index = 0; index < tokens.size(); ++index) {
        if (tokens[index].kind != Token::number) continue;
        const std::string_view number = tokens[index].text;
        const size_t at = number.data() - member->path.data();
        Place& place = places_[index];
        const bool is_new = place.numbers.insert(number).second;
        place.open_ended |=
            is_new && (was_listed(*member, at, seen) || (member->job != family.example().job && has_variable(tokens)));
        place.echoes &= std::ranges::count(Tokens{tokens}.first(index), number, &Token::text) > 0;
      }
    }
  }

  // How many names the narrow pattern allows.
  [[nodiscard]] double combinations() const {
    double count = 1;
    for (const Place& place : places_) count *= place.echoes ? 1 : static_cast<double>(place.numbers.size());
    return count;
  }

  [[nodiscard]] bool all_open_ended() const {
    return std::ranges::all_of(places_,
                               [](const Place& place) { return place.numbers.size() < 2 || place.open_ended; });
  }

  [[nodiscard]] Pattern pattern(bool as_series) const {
    Pattern pattern;
    const size_t name = start_of_name(tokens_);
    for (size_t index = 0; index < tokens_.size(); ++index) {
      const Place& place = places_[index];
      const auto series = as_series && place.open_ended ? glob_for_series(place.numbers) : std::nullopt;
      (index < name ? pattern.directory : pattern.rest) += series                  ? *series
                                                           : place.numbers.empty() ? exact_glob({&tokens_[index], 1})
                                                                                   : glob_for_exactly(place.numbers);
    }
    return pattern;
  }

 private:
  struct Place {
    Numbers numbers;
    bool open_ended = false;  // another run may have more of them
    bool echoes = true;       // always repeats an earlier number, as in "sub-01/sub-01_T1w.nii"
  };

  std::vector<Token> tokens_;
  std::vector<Place> places_;
};

// Best first.
std::vector<Pattern> patterns_for(const Family& family, const Observations& seen) {
  const Places places{family, seen};
  const bool few = family.members.size() <= kMostNamed;
  std::vector<Pattern> patterns;
  if (places.combinations() <= static_cast<double>(family.members.size()) * (few ? 1 : 1.5) || places.all_open_ended())
    patterns = {places.pattern(true), places.pattern(false)};
  if (few) {
    std::set<std::string> paths;
    for (const Name* member : family.members) paths.insert(exact_glob(tokenize(*member, seen)));
    patterns.push_back({"", either({paths.begin(), paths.end()})});
  }
  return patterns;
}

// An argument such as "raw/sub-01/T1.nii" ties "raw/sub-01/" to this run, and no variable stands for that part.
std::set<std::string> numbered_directories_in_arguments(const Job& job) {
  std::set<std::string> directories;
  for (const std::string& argument : job.variables.arguments) {
    std::string path = relative_to(job.bases, argument).value_or(argument.substr(argument.starts_with("./") ? 2 : 0));
    while (path.ends_with('/')) path.pop_back();
    const size_t end = path.find('/', path.find_first_of("0123456789"));
    if (end != std::string::npos && directories.size() < kMostNamed) directories.insert(path.substr(0, end + 1));
  }
  return directories;
}

// The inputs that another run can be expected to read too.
std::vector<Family> foreseeable_inputs(const Observations& seen, Fate fate) {
  std::unordered_map<std::string_view, size_t> readers;
  for (const Name& name : seen.names) {
    if (seen.jobs.size() > 1 && name.fate == fate) ++readers[name.path];
  }
  const std::set<std::string> tied = numbered_directories_in_arguments(seen.jobs.front());
  return families_of(seen, [&](const Name& name) {
    // A trace has the target of each link, and an annexed file's says nothing of whose data it is.
    if (name.fate != fate || name.path.find(".git/annex/objects/") != std::string::npos) return false;
    if (seen.jobs.size() > 1) return 2 * readers[name.path] > seen.jobs.size() || has_variable(tokenize(name, seen));
    if (std::ranges::none_of(tied, [&](const std::string& start) { return name.path.starts_with(start); })) return true;
    const std::vector<Token> tokens = tokenize(name, seen);
    return tokens[0].kind == Token::variable || has_variable(Tokens{tokens}.first(start_of_name(tokens)));
  });
}

class Drafter {
 public:
  Drafter(const Observations& seen, Fate fate) : seen_{seen} {
    // A run shows an input that the job then replaced twice: as read, and as kept.
    std::unordered_set<std::string_view> wanted;
    for (const Name& name : seen.names) {
      if (name.fate == fate) wanted.insert(name.path);
    }
    unwanted_ = sample_of(families_of(seen, [&](const Name& name) {
      return name.fate != fate && (seen.jobs.size() > 1 || !wanted.contains(name.path));
    }));
  }

  std::vector<Draft> draft(std::vector<Family> families) && {
    take_whole_directories(families);
    for (const Family& family : families) {
      if (family.members.empty() || is_done()) continue;
      for (const Pattern& pattern : patterns_for(family, seen_)) {
        if (take(pattern, family)) break;
      }
    }
    std::ranges::stable_sort(drafts_, std::greater{}, &Draft::weight);
    drafts_.resize(std::min(drafts_.size(), kMostPatterns));
    std::ranges::stable_sort(drafts_, {}, &Draft::first_use);
    return std::move(drafts_);
  }

 private:
  [[nodiscard]] bool is_done() const { return tries_ >= kMostTries; }

  [[nodiscard]] bool is_wasteful(const Trial& trial, const Family& family) const {
    constexpr uint64_t kReadForEachInVain = 16;
    const auto unread = std::ranges::count_if(seen_.unread, [&](const Name& name) { return trial.matches(name); });
    return unread * seen_.unread_step * kReadForEachInVain > family.members.size();
  }

  bool take(const Pattern& pattern, const Family& family) {
    ++tries_;
    if (pattern.glob().size() > kLongestGlob) return false;
    const Trial trial{pattern, seen_};
    if (!trial.matches(family.example()) || trial.matches_any(unwanted_) || is_wasteful(trial, family)) return false;
    const Name* first = std::ranges::min(family.members, {}, &Name::first_use);
    drafts_.push_back({.patterns = {pattern},
                       .weight = family.weight,
                       .first_use = first->first_use,
                       .files = family.members.size(),
                       .prefetch = true});
    return true;
  }

  // A job that lists a directory and reads many unlike names of one type there is taken to read them all.
  void take_whole_directories(std::vector<Family>& families) {
    std::map<std::string, std::vector<Family*>> alike;
    for (Family& family : families) {
      const Name& name = family.example();
      if (!was_listed(name, name.path.size(), seen_)) continue;
      const std::vector<Token> tokens = tokenize(name, seen_);
      const Tokens last = Tokens{tokens}.subspan(start_of_name(tokens));
      // Where only the file's own name tells whose it is, the directory holds other runs' files too.
      const Tokens directory = Tokens{tokens}.first(start_of_name(tokens));
      if (has_variable(last) && !has_variable(directory)) continue;
      alike[exact_glob(directory) + '*' + exact_glob(last.subspan(start_of_extension(last)))].push_back(&family);
    }
    for (const auto& [glob, group] : alike) {
      if (group.size() <= kMostNamed || tries_ >= kMostTries / 2) continue;
      Family all;
      for (const Family* family : group) {
        all.members.insert(all.members.end(), family->members.begin(), family->members.end());
        all.weight += family->weight;
      }
      const size_t name = glob.rfind('/') + 1;
      if (!take({glob.substr(0, name), glob.substr(name)}, all)) continue;
      const Trial trial{Pattern{"", glob}, seen_};
      for (Family* family : group)
        std::erase_if(family->members, [&](const Name* each) { return trial.matches(*each); });
    }
  }

  const Observations& seen_;
  std::vector<const Name*> unwanted_;
  std::vector<Draft> drafts_;
  size_t tries_ = 0;
};

}  // namespace

std::vector<Draft> draft_prefetches(const Observations& seen) {
  return Drafter{seen, Fate::read}.draft(foreseeable_inputs(seen, Fate::read));
}

std::vector<Draft> draft_partial_prefetches(const Observations& seen) {
  std::vector<Draft> drafts;
  for (Draft& draft : Drafter{seen, Fate::skimmed}.draft(foreseeable_inputs(seen, Fate::skimmed))) {
    const Trial trial{draft.patterns[0], seen};
    std::vector<const Name*> files;
    for (const Name& name : seen.names) {
      if (name.fate == Fate::skimmed && trial.matches(name)) files.push_back(&name);
    }
    draft.ranges = common_ranges(files);
    const auto alike = std::ranges::find(drafts, draft.ranges, &Draft::ranges);
    if (alike != drafts.end() && alike->glob().size() + draft.glob().size() < kLongestGlob) {
      alike->patterns.push_back(draft.patterns[0]);
      alike->weight += draft.weight;
    } else if (!draft.ranges.empty()) {
      drafts.push_back(draft);
    }
  }
  std::ranges::stable_sort(drafts, std::greater{}, &Draft::weight);
  return drafts;
}

Pattern narrow_pattern(const Family& family, const Observations& seen) { return Places{family, seen}.pattern(false); }

}  // namespace sea::learner
