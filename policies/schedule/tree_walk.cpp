#include "policies/schedule/tree_walk.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "policies/schedule/read_streams.h"
#include "support/path.h"

namespace sea::schedule {
namespace {

constexpr size_t kMostNamesInWalk = 200'000;
// Deeper directories are not followed, which bounds the recursion.
constexpr uint32_t kDeepestWalk = 64;

// A kind is wanted once the job has taken two of its names, and while it takes three for each that it passes over.
constexpr int kPointsForTaking = 1;
constexpr int kPointsForPassing = -3;
constexpr int kLowestScore = -8;
constexpr int kHighestScore = 16;
constexpr int kMostVotes = 3;

// Each directory takes several round trips, and its files cannot be guessed until it is listed.
constexpr std::array<int64_t, 3> kGuessesEarned{8, 4, 3};
constexpr std::array<int64_t, 3> kFarthestGuess{256, 1024, 256};
// What the base says of a name is soon out of date, so a guess is made only if the job, at its recent pace, will come
// to it in time.
constexpr Nanoseconds kGuessLasts = 750 * kMillisecond;
constexpr Nanoseconds kPaceOver = 2 * kSecond;
constexpr size_t kMostWalkers = 4;
constexpr uint64_t kMostStepsOfOthers = 64;  // after which a walker that has not moved is dropped
// A directory that has yet to be listed stands for this many files.
constexpr int64_t kFilesInUnlisted = 8;
constexpr int64_t kAlwaysForeseen = 32;
constexpr int64_t kNamesForEachForeseen = 16;

uint32_t kind_from(std::string_view text, uint64_t seed) { return static_cast<uint32_t>(hash_bytes(text, seed)); }

// Its letters, which "sub-01" and "sub-02" share; then a file's suffix or a directory's depth; and then nothing. Many
// programs leave out hidden names, so those never go by what the job does with the others.
std::array<uint32_t, 3> kinds_of(const TreeWalk::Listed& listed, uint32_t depth) {
  std::string letters{listed.name};
  std::erase_if(letters, [](char c) { return c >= '0' && c <= '9'; });
  const uint32_t any = kind_from(listed.is_directory ? "//" : "/*", 0);
  const uint64_t seed = listed.is_directory ? depth + 1 : 0;
  if (letters.starts_with('.')) return {kind_from(letters, seed), kind_from("/.", seed), ~any};
  const std::string suffix{listed.is_directory ? "" : suffix_of(listed.name)};
  return {kind_from(letters, seed), kind_from('/' + suffix, seed), any};
}

}  // namespace

void TreeWalk::add_listing(Id id, uint32_t depth, const std::vector<Listed>& names) {
  // The depths rule out that a directory which the job has moved comes to lie below itself.
  if (const Place* place = find_place(id); place != nullptr && place->directory->depth + 1 != depth) places_.erase(id);
  const auto [added, is_new] = directories_.try_emplace(id, Directory{id, depth});
  if (!is_new || depth >= kDeepestWalk) return;
  Directory& directory = added->second;
  for (Row* row : {&directory.files, &directory.subdirectories}) {
    std::vector<std::string_view> texts;
    for (const Listed& listed : names) {
      if (listed.is_directory == row->has_directories && add_name(directory, *row, listed))
        texts.push_back(listed.name);
    }
    row->by_name.resize(texts.size());
    std::iota(row->by_name.begin(), row->by_name.end(), 0);
    std::sort(row->by_name.begin(), row->by_name.end(), [&](uint32_t a, uint32_t b) { return texts[a] < texts[b]; });
    for (uint32_t rank = 0; rank < texts.size(); ++rank) row->names[row->by_name[rank]].rank = rank;
  }
}

bool TreeWalk::add_name(Directory& directory, Row& row, const Listed& listed) {
  const Directory* below = find_directory(listed.id);
  const Place place{&directory, static_cast<uint32_t>(row.names.size()), listed.is_directory};
  if ((below != nullptr && below->depth != directory.depth + 1) || !places_.try_emplace(listed.id, place).second)
    return false;
  Name& name = row.names.emplace_back(Name{listed.id, kinds_of(listed, directory.depth)});
  for (const Step step : {list, look, read}) {
    if (listed.was_taken[step]) name.states[step] = State::taken_before;
  }
  return true;
}

void TreeWalk::forget_if_full() {
  if (places_.size() + directories_.size() > kMostNamesInWalk) *this = {};
}

TreeWalk::Directory* TreeWalk::find_directory(Id id) {
  const auto found = directories_.find(id);
  return found != directories_.end() ? &found->second : nullptr;
}

TreeWalk::Directory* TreeWalk::directory_at(const Directory& above, Id id) {
  Directory* below = find_directory(id);
  return below != nullptr && below->depth == above.depth + 1 ? below : nullptr;
}

const TreeWalk::Place* TreeWalk::find_place(Id id) const {
  const auto found = places_.find(id);
  return found != places_.end() ? &found->second : nullptr;
}

bool TreeWalk::is_sorted(Step step, const Row& row) const {
  return walks_[step].votes_for_sorted[row.has_directories ? 1 : 0] > 0;
}

TreeWalk::Name& TreeWalk::name_at(Step step, Row& row, uint32_t turn) const {
  return row.names[is_sorted(step, row) ? row.by_name[turn] : turn];
}

uint32_t TreeWalk::next_turn(Step step, const Row& row) const {
  const uint32_t last = row.last[step];
  return last == kNone ? 0 : (is_sorted(step, row) ? row.names[last].rank : last) + 1;
}

bool TreeWalk::is_wanted(Step step, const Name& name) const {
  for (const uint32_t kind : name.kinds) {
    if (const auto found = walks_[step].scores.find(kind); found != walks_[step].scores.end()) return found->second > 0;
  }
  return false;
}

void TreeWalk::take(Step step, Name& name) {
  const State before = std::exchange(name.states[step], State::taken);
  if (before == State::taken) return;
  const int points = kPointsForTaking - (before == State::passed ? kPointsForPassing : 0);
  for (const uint32_t kind : name.kinds) {
    const auto [score, is_new] = walks_[step].scores.try_emplace(kind, 0);
    if (!is_new) score->second = std::min(score->second + points, kHighestScore);
  }
}

TreeWalk::Walker& TreeWalk::walker_for(Step step, const Directory& directory, const Name& name, Nanoseconds now) {
  Walk& walk = walks_[step];
  std::list<Walker>& walkers = walk.walkers;
  auto walker = std::ranges::find(walkers, name.foreseen_in[step], &Walker::round);
  if (walker != walkers.end()) {
    walker->allowance = std::min(walker->allowance + kGuessesEarned[step], kFarthestGuess[step]);
    walker->foreseen_steps.push_back(now);
    if (std::ssize(walker->foreseen_steps) > kFarthestGuess[step]) walker->foreseen_steps.pop_front();
  } else if (walker = std::ranges::find(walkers, &directory, &Walker::at); walker != walkers.end()) {
    walker->allowance /= 2;
  } else {
    walker = walkers.emplace(walkers.end());
  }
  walker->last_step = ++walk.steps;
  walkers.splice(walkers.end(), walkers, walker);
  while (walkers.size() > kMostWalkers || walkers.front().last_step + kMostStepsOfOthers < walk.steps)
    walkers.pop_front();
  return *walker;
}

bool TreeWalk::note(Step step, Id id, Nanoseconds now) {
  const Place* place = find_place(id);
  if (place == nullptr) return false;
  const auto row_at = [](const Place& at) -> Row& {
    return at.is_directory ? at.directory->subdirectories : at.directory->files;
  };
  const Name& name = row_at(*place).names[place->index];
  Walker& walker = walker_for(step, *place->directory, name, now);
  walker.at = has_listing(id) ? find_directory(id) : place->directory;
  for (; place != nullptr; place = find_place(place->directory->id)) {
    move_to(step, *place->directory, row_at(*place), place->index);
    take(step, row_at(*place).names[place->index]);
  }
  return name.is_guessed[step];
}

// A job goes by name or in the order of the listing: whichever would have brought it here sooner.
void TreeWalk::move_to(Step step, const Directory& directory, Row& row, uint32_t index) {
  const uint32_t last = std::exchange(row.last[step], index);
  if (last == index) return;
  const size_t count = row.names.size();
  const auto distance = [&](size_t from, size_t to) { return (to + count - (last == kNone ? 0 : from + 1)) % count; };
  const size_t as_listed = distance(last, index);
  const size_t by_name = distance(last == kNone ? 0 : row.names[last].rank, row.names[index].rank);
  int& votes = walks_[step].votes_for_sorted[row.has_directories ? 1 : 0];
  if (by_name != as_listed) votes = std::clamp(votes + (by_name < as_listed ? 1 : -1), -kMostVotes, kMostVotes);
  pass_over(step, directory, row, next_turn(step, row) - 1);
}

void TreeWalk::pass_over(Step step, const Directory& directory, Row& row, size_t end) {
  if (step == list && !row.has_directories) return;
  for (uint32_t& turn = row.reach[step]; turn < end; ++turn) {
    Name& name = name_at(step, row, turn);
    if (name.states[step] == State::untouched) {
      name.states[step] = State::passed;
      for (const uint32_t kind : name.kinds) {
        int& score = walks_[step].scores[kind];
        score = std::max(score + kPointsForPassing, kLowestScore);
      }
    } else if (Directory* left = row.has_directories ? directory_at(directory, name.id) : nullptr) {
      for (Row* inner : {&left->files, &left->subdirectories}) pass_over(step, *left, *inner, inner->names.size());
    }
  }
}

void TreeWalk::look_ahead(Nanoseconds now, FunctionRef<bool(Step, Id)> guess) {
  for (const Step step : {list, look, read}) {
    for (Walker& walker : walks_[step].walkers) {
      std::deque<Nanoseconds>& steps = walker.foreseen_steps;
      while (!steps.empty() && steps.front() < now - kPaceOver) steps.pop_front();
      const int64_t in_time =
          steps.empty() ? 0 : std::ssize(steps) * kGuessLasts / (now - steps.front() + kMillisecond);
      const int64_t window = std::min({in_time, kGuessesEarned[step] * std::ssize(steps), kFarthestGuess[step]});
      const int64_t foreseen = std::max(window, kAlwaysForeseen);
      Round round{step, walker, guess, window, foreseen, foreseen * kNamesForEachForeseen};
      walker.round = ++rounds_;
      for (Directory* at = walker.at; at != nullptr && round.goes_on();) {
        foresee_in(round, *at, false);
        const Place* above = find_place(at->id);
        at = above != nullptr ? above->directory : nullptr;
      }
    }
  }
}

void TreeWalk::foresee_in(Round& round, Directory& directory, bool from_start) {
  const Step step = round.step;
  for (Row* row : {&directory.files, &directory.subdirectories}) {
    if (step == list && !row->has_directories) continue;
    for (uint32_t turn = from_start ? 0 : next_turn(step, *row); turn < row->names.size() && round.goes_on(); ++turn) {
      Name& name = name_at(step, *row, turn);
      --round.names_left;
      const bool is_taken = name.states[step] >= State::taken_before;
      if (!is_taken && !is_wanted(step, name)) continue;
      Directory* below = row->has_directories ? directory_at(directory, name.id) : nullptr;
      if (!is_taken && (step == list || !row->has_directories)) foresee(round, name, step, 1);
      if (step != list && row->has_directories && below == nullptr) foresee(round, name, list, kFilesInUnlisted);
      if (below != nullptr) foresee_in(round, *below, true);
    }
  }
}

void TreeWalk::foresee(Round& round, Name& name, Step next, int64_t files) {
  Walker& walker = round.walker;
  name.foreseen_in[round.step] = walker.round;
  round.foreseen_within -= files;
  round.guessed_within -= files;
  if (round.guessed_within < 0 || walker.allowance <= 0 || std::exchange(name.is_guessed[next], true)) return;
  if (round.guess(next, name.id)) --walker.allowance;
}

}  // namespace sea::schedule
