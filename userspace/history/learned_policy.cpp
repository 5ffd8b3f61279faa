#include "history/learned_policy.h"

#include <sstream>

#include "launch/node.h"
#include "policies/learner/learner.h"
#include "policies/rules/variables.h"
#include "trace/format/recorder.h"

namespace sea::history {
namespace {

using learner::Fate;

std::map<std::string, std::string> variables_in(const std::deque<learner::Name>& names) {
  std::string paths;
  for (const learner::Name& name : names) paths.append(name.path) += '\n';
  std::map<std::string, std::string> environment = own_environment();
  std::erase_if(environment, [&](const auto& variable) {
    return !trace::shows_in({variable.first, variable.second}, paths);
  });
  return environment;
}

std::deque<learner::Name> names_in(const run::Usage& usage) {
  constexpr int64_t kOneRequest = 128 << 10;
  // A run does not see which file each read was of, so large inputs are all taken as read, or none is.
  const bool reads_inputs_whole = usage.bytes_read >= usage.input_bytes / 2;
  std::deque<learner::Name> names;
  std::set<std::string_view> seen;
  const auto add = [&](const run::Usage::Name& name, Fate fate) {
    if (!seen.insert(name.path).second) return;
    // Nor does it see a file opened again, so each is taken to be, and no rule evicts it.
    names.push_back({.path = name.path,
                     .fate = fate,
                     .size = static_cast<uint64_t>(name.size),
                     .first_use = static_cast<Nanoseconds>(names.size()),
                     .opens = 2,
                     .opens_to_write = name.changes,
                     .read_back = true});
  };
  for (const auto& name : usage.kept) add(name, Fate::kept);
  for (const auto& name : usage.inputs)
    add(name, reads_inputs_whole || name.size <= kOneRequest ? Fate::read : Fate::skimmed);
  for (const auto& name : usage.passing) add(name, name.is_directory ? Fate::passing_directory : Fate::passing);
  return names;
}

}  // namespace

std::string policy_from(const run::Usage& usage, const std::vector<std::string>& command,
                        const std::vector<std::string>& bases) {
  learner::Observations seen{.names = names_in(usage)};
  if (seen.names.empty()) return {};
  seen.jobs.push_back({"", command, bases, policy::variables_for(command, variables_in(seen.names))});
  for (const std::string& path : usage.listed) seen.jobs[0].listed.insert(path.empty() ? "" : path + '/');
  std::istringstream lines{learner::learn(std::move(seen)).text};
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (!line.empty() && !line.starts_with('#')) text += (line.starts_with('[') ? "\n" : "") + line + '\n';
  }
  return text;
}

policy::Policy parse_learned_policy(const std::string& text, const std::string& path) {
  policy::Policy learned = policy::parse(text, path);
  if (!learned.learned || !std::ranges::all_of(learned.rules, &policy::Rule::only_changes_speed))
    throw Refusal{printable(path) + " is not a policy that Sea learned"};
  return learned;
}

}  // namespace sea::history
