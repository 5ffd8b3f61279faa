#include <functional>
#include <unordered_map>
#include <vector>

#include "policies/predictor/sketch.h"

namespace sea::predictor {
namespace {

constexpr size_t kNeighbours = 12;
// Of a program that has never run, the nearest few say little, so more runs get a say, and a more equal one.
constexpr size_t kNeighboursOfNewProgram = 24;
constexpr double kReachOfNewProgram = 3;
// A program that has run a thousand times says no more about another than one that has run twice.
constexpr size_t kMostOfAnotherProgram = 2;
// A neighbour counts 1/e as much for each unit of distance. These say how many units each difference makes.
constexpr double kForUnlikeWords = 8;
constexpr double kForUnlikeSettings = 8;
constexpr double kForUnlikeArguments = 8;
constexpr double kForAnotherLanguage = 3;
constexpr double kForAnotherInput = 2;
constexpr double kForUnlikeInput = 1;
constexpr double kForAnotherProgram = 3;
constexpr double kForTwiceTheRequest = 0.5;
constexpr double kForTwiceTheAge = 0.15;
constexpr double kForAnotherScript = kForUnlikeWords + kForUnlikeSettings;

constexpr double kSameInput = 0.01;   // inputs whose levels are closer than this are most likely the same files
constexpr double kResemblance = 0.4;  // scripts of different programs are alike if their words differ by less

struct Neighbour {
  const Run* run;
  size_t place;  // in the past
  double distance;
  double remoteness;  // the same without its age
};

double input_level(const Task& task) { return std::log2(static_cast<double>(task.input_bytes) + 1024); }

double request_gap(int64_t first, int64_t second) {
  return first > 0 && second > 0 ? std::abs(std::log2(static_cast<double>(first) / static_cast<double>(second))) : 0;
}

Unlikeness unlikeness_of(const Task& task, const Task& other, const Rarity& rarity) {
  return other.is_only_a_name() ? Unlikeness::throughout(other.program == task.program ? 0 : 1)
                                : rarity.between(task.sketch, other.sketch);
}

double remoteness_of(const Task& task, const Task& other, const Rarity& rarity) {
  const Unlikeness unlike = unlikeness_of(task, other, rarity);
  const double input_gap = std::abs(input_level(other) - input_level(task));
  return kForUnlikeWords * unlike.words + kForUnlikeSettings * unlike.settings +
         kForUnlikeArguments * unlike.arguments + kForAnotherLanguage * unlike.language +
         (other.program == task.program ? 0 : kForAnotherProgram) +
         kForAnotherInput * std::min(input_gap / kSameInput, 1.0) + kForUnlikeInput * std::log2(1 + input_gap) +
         kForTwiceTheRequest * (request_gap(task.requested_memory, other.requested_memory) +
                                request_gap(task.requested_cpus, other.requested_cpus) +
                                request_gap(task.requested_seconds, other.requested_seconds));
}

// Every run that succeeded and has a say, in no order.
std::vector<Neighbour> candidates(const Task& task, Past past, const Rarity& rarity) {
  std::vector<Neighbour> all;
  size_t later_of_program = 0;
  std::unordered_map<uint64_t, size_t> runs_of_others;
  for (size_t index = past.size(); index-- > 0;) {
    const Run* run = past[index];
    if (run->status != 0) continue;
    const bool same_program = run->task.program == task.program;
    if (!same_program && ++runs_of_others[run->task.program] > kMostOfAnotherProgram) continue;
    const double remoteness = remoteness_of(task, run->task, rarity);
    const size_t age = same_program ? later_of_program++ : runs_of_others.size();
    all.push_back({run, index, remoteness + kForTwiceTheAge * std::log2(static_cast<double>(1 + age)), remoteness});
  }
  return all;
}

std::vector<Neighbour> nearest(std::vector<Neighbour> all, Need need, size_t count) {
  std::erase_if(all, [&](const Neighbour& each) { return each.run->amount(need) == kUnknown; });
  const auto last = all.begin() + static_cast<ptrdiff_t>(std::min(count, all.size()));
  std::partial_sort(all.begin(), last, all.end(), [](const Neighbour& a, const Neighbour& b) {
    return a.distance != b.distance ? a.distance < b.distance : a.place > b.place;
  });
  all.erase(last, all.end());
  return all;
}

// How an amount has followed the input: 0 if not at all, and 1 if in proportion. `prior` holds until the
// neighbours' inputs differ by a factor of two or so.
double growth(const Task& task, const std::vector<Neighbour>& neighbours, Need need, double prior) {
  double weights = 0;
  double x = 0;
  double y = 0;
  double xx = 0;
  double xy = 0;
  for (const Neighbour& each : neighbours) {
    if (each.run->task.program != task.program) continue;
    const double weight = std::exp((neighbours[0].distance - each.distance) / 2);
    const double input = input_level(each.run->task);
    const double level = level_of(each.run->amount(need));
    weights += weight;
    x += weight * input;
    y += weight * level;
    xx += weight * input * input;
    xy += weight * input * level;
  }
  if (weights == 0) return prior;
  return std::clamp((xy - x * y / weights + prior) / (xx - x * x / weights + 1), 0.0, 1.0);
}

// What the neighbours say of a task, in rising order.
class Votes {
 public:
  Votes(const Task& task, std::span<const Neighbour> neighbours, Need need, double slope) {
    for (const Neighbour& each : neighbours) {
      const double gap = level_of(task.input_bytes) - level_of(each.run->task.input_bytes);
      const double level = std::log2(static_cast<double>(each.run->amount(need)) + 1) + slope * gap;
      votes_.emplace_back(std::max(level, level_of(0)), each.distance);
      nearest_ = std::min(nearest_, each.distance);
    }
    std::ranges::sort(votes_);
  }

  // The level below which this share of the weight lies. A neighbour counts 1/e as much for each `reach` of distance.
  [[nodiscard]] double level_at(double share, double reach) const {
    double left = 0;
    for (const auto& [level, distance] : votes_) left += share * weight(distance, reach);
    for (const auto& [level, distance] : votes_) {
      if ((left -= weight(distance, reach)) < 0) return level;
    }
    return votes_.back().first;
  }
  [[nodiscard]] double count(double reach) const {
    double total = 0;
    for (const auto& [level, distance] : votes_) total += weight(distance, reach);
    return total;
  }

 private:
  [[nodiscard]] double weight(double distance, double reach) const { return std::exp((nearest_ - distance) / reach); }

  std::vector<std::pair<double, double>> votes_;
  double nearest_ = HUGE_VAL;
};

Guess guess_at(const Task& task, const std::vector<Neighbour>& all, Need need, double prior) {
  const bool is_new =
      std::ranges::count(all, task.program, [](const Neighbour& each) { return each.run->task.program; }) == 0;
  const std::vector<Neighbour> neighbours = nearest(all, need, is_new ? kNeighboursOfNewProgram : kNeighbours);
  if (neighbours.empty()) return {};
  const double slope = growth(task, neighbours, need, prior);
  const double remoteness = neighbours[0].remoteness / kForAnotherScript;
  // The further off the nearest run is, the less it stands out from the rest.
  const double reach = is_new ? kReachOfNewProgram : 1 + remoteness;
  const Votes votes{task, neighbours, need, slope};
  // The median, since one odd run should not move the answer.
  const double level = votes.level_at(0.5, reach);
  // Only the votes above it matter to a bound. A few runs, or remote ones, leave more in doubt than they show.
  const double above = votes.level_at(0.85, reach) - level;
  return {level, above + 0.05 + 0.6 / votes.count(1) + remoteness * remoteness / 4};
}

bool resembles(const Task& task, const Task& other, const Rarity& rarity) {
  return other.program == task.program || unlikeness_of(task, other, rarity).words < kResemblance;
}

Guess guess_memory(const Task& task, std::vector<Neighbour> all, const Rarity& rarity) {
  constexpr double kDoubtOfLanguage = 2;
  const auto is_kin = [&](const Neighbour& each) {
    const Task& other = each.run->task;
    return (!other.is_only_a_name() && may_share_language(task.sketch, other.sketch)) || resembles(task, other, rarity);
  };
  const std::optional<int64_t> usual = memory_of_language(task.sketch);
  if (usual && std::ranges::none_of(all, is_kin)) return {level_of(*usual), kDoubtOfLanguage};
  // What unlike scripts need says nothing about one that only copies, unpacks or filters files.
  if (is_of_small_tools(task.sketch)) std::erase_if(all, std::not_fn(is_kin));
  return guess_at(task, all, kMemory, 0);
}

class NearestNeighbours : public Model {
 public:
  [[nodiscard]] Sketch sketch(std::string_view script) const override { return sketch_of(script); }

  [[nodiscard]] std::optional<Guesses> guess(const Task& task, Past past) const override {
    constexpr double kUsualGrowthOfFootprint = 0.75;
    constexpr double kUsualGrowthOfTime = 0.5;
    const Rarity rarity{past};
    const std::vector<Neighbour> all = candidates(task, past, rarity);
    if (all.empty()) return {};
    const auto is_similar = [&](const Neighbour& each) {
      return each.run->task.program == task.program && each.remoteness < kForAnotherScript;
    };
    const auto is_alike = [&](const Neighbour& each) { return resembles(task, each.run->task, rarity); };
    return Guesses{guess_memory(task, all, rarity), guess_at(task, all, kFootprint, kUsualGrowthOfFootprint),
                   std::min<size_t>(std::ranges::count_if(all, is_similar), kNeighbours),
                   guess_at(task, all, kTime, kUsualGrowthOfTime), std::ranges::none_of(all, is_alike)};
  }
};

}  // namespace

const Model& nearest_neighbours() {
  static const NearestNeighbours model;
  return model;
}

}  // namespace sea::predictor
