#include "history/run_observations.h"

#include <thread>

#include "launch/node.h"
#include "policies/learner/ranges.h"
#include "policies/rules/variables.h"
#include "policies/schedule/space_limits.h"
#include "run/summary/used_ranges.h"
#include "trace/format/recorder.h"

namespace sea::history {
namespace {

using learner::Fate;
using Used = run::Usage::Name;

// Large inputs whose paths differ only in their numbers. The job is taken to treat them alike.
struct InputKind {
  struct Sample {
    const Used* input;
    std::vector<uint32_t> cached{};  // see cached_ranges()

    [[nodiscard]] bool is_skimmed() const {
      int64_t kibibytes = 0;
      for (size_t at = 0; at + 1 < cached.size(); at += 2) kibibytes += cached[at + 1] - cached[at];
      return !cached.empty() && !learner::is_worth_fetching_whole(input->size, kibibytes << 10, cached.size() / 2);
    }
  };

  std::vector<learner::Name*> names;
  uint64_t bytes = 0;
  std::vector<Sample> samples;
};

// `inputs` has a name for each of the usage's. Lightest kind first.
std::vector<InputKind> kinds_of_large_inputs(const run::Usage& usage, std::deque<learner::Name>& inputs) {
  constexpr size_t kMostSamplesOfAKind = 3;
  constexpr size_t kMostSamples = 32;
  std::vector<InputKind> kinds;
  std::map<std::string, size_t> places;
  size_t samples = 0;
  // The latest are the likeliest to be in the page cache still.
  for (size_t index = inputs.size(); index-- > 0;) {
    const Used& input = usage.inputs[index];
    if (input.size <= schedule::kSmallFetch) continue;
    std::string shape = input.path;
    std::erase_if(shape, [](char c) { return c >= '0' && c <= '9'; });
    const auto [place, is_new] = places.try_emplace(shape, kinds.size());
    InputKind& kind = is_new ? kinds.emplace_back() : kinds[place->second];
    kind.names.push_back(&inputs[index]);
    kind.bytes += input.size;
    if (input.path_on_base.empty() || kind.samples.size() == kMostSamplesOfAKind || samples == kMostSamples) continue;
    kind.samples.push_back({&input});
    ++samples;
  }
  std::ranges::sort(kinds, {}, &InputKind::bytes);
  return kinds;
}

void measure(std::vector<InputKind>& kinds) {
  std::vector<std::jthread> threads;
  for (InputKind& kind : kinds) {
    for (InputKind::Sample& sample : kind.samples)
      threads.emplace_back([&sample] { sample.cached = run::cached_ranges(sample.input->path_on_base); });
  }
}

void judge_large_inputs(const run::Usage& usage, std::deque<learner::Name>& inputs) {
  std::vector<InputKind> kinds = kinds_of_large_inputs(usage, inputs);
  measure(kinds);
  uint64_t least_read = 0;
  for (InputKind& kind : kinds) {
    const size_t others = std::erase_if(kind.samples, [](const InputKind::Sample& each) { return !each.is_skimmed(); });
    const bool looks_read = kind.samples.size() < std::max<size_t>(others, 1);
    // Sea or another job may have filled the page cache, but this job cannot have read more than its total.
    least_read += looks_read ? kind.bytes / 3 : 0;
    if (looks_read && least_read <= usage.bytes_read) continue;
    for (size_t index = 0; index < kind.names.size(); ++index) {
      learner::Name& name = *kind.names[index];
      name.fate = Fate::skimmed;
      if (kind.samples.empty()) continue;
      const std::vector<uint32_t>& cached = kind.samples[index % kind.samples.size()].cached;
      for (size_t at = 0; at + 1 < cached.size(); at += 2)
        name.ranges.push_back({uint64_t{cached[at]} << 10, uint64_t{cached[at + 1]} << 10});
    }
  }
}

std::deque<learner::Name> names_in(const run::Usage& usage) {
  std::deque<learner::Name> names;
  // A run does not see a file opened again, so each is taken to be, and no rule evicts it.
  const auto add = [&](const Used& name, Fate fate) {
    names.push_back({.path = name.path,
                     .fate = fate,
                     .size = static_cast<uint64_t>(name.size),
                     .first_use = name.first_use,
                     .opens = 2,
                     .read_back = true,
                     .is_rewritten = name.is_rewritten});
  };
  for (const Used& name : usage.inputs) add(name, Fate::read);
  judge_large_inputs(usage, names);
  std::map<std::string_view, size_t> written;
  for (const auto* list : {&usage.kept, &usage.passing}) {
    for (const Used& name : *list) {
      const auto [place, is_new] = written.try_emplace(name.path, names.size());
      const Fate fate = list == &usage.kept ? Fate::kept : name.is_directory ? Fate::passing_directory : Fate::passing;
      if (is_new) add(name, fate);
      if (!is_new && names[place->second].fate == Fate::kept) names[place->second].is_rewritten = true;
    }
  }
  return names;
}

std::map<std::string, std::string> variables_in(const std::deque<learner::Name>& names) {
  std::string paths;
  for (const learner::Name& name : names) paths.append(name.path) += '\n';
  std::map<std::string, std::string> environment = own_environment();
  std::erase_if(environment, [&](const auto& variable) {
    return !trace::shows_in({variable.first, variable.second}, paths);
  });
  return environment;
}

}  // namespace

learner::Observations observations_of(const run::Usage& usage, const std::vector<std::string>& command,
                                      const std::vector<std::string>& bases) {
  learner::Observations seen{.names = names_in(usage), .unread_step = usage.unread_step};
  seen.jobs.push_back({"", command, bases, policy::variables_for(command, variables_in(seen.names))});
  for (const std::string& path : usage.listed) seen.jobs[0].listed.insert(path.empty() ? "" : path + '/');
  for (const std::string& path : usage.unread) seen.unread.push_back({.path = path});
  return seen;
}

}  // namespace sea::history
