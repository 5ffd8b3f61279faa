#include "cli/task_settings.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "launch/job.h"
#include "policies/rules/variables.h"
#include "run/cluster/durations.h"

namespace sea::cli {
namespace {

std::optional<size_t> argument_number(const std::string& name) {
  size_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  return error == std::errc{} && end == name.data() + name.size() ? std::optional{number} : std::nullopt;
}

Words variables_used(const policy::Policy& policy, const Words& command) {
  const policy::Variables all = policy::variables_for(command, own_environment());
  std::set<std::string> used;
  for (const policy::Rule& rule : policy.rules) {
    for (size_t at = 0; (at = rule.pattern.find("${", at)) != std::string::npos;) {
      at += 2;
      const std::string name = rule.pattern.substr(at, rule.pattern.find('}', at) - at);
      if (const auto number = argument_number(name); number && *number < all.arguments.size())
        used.insert(name + '=' + all.arguments[*number]);
      if (all.environment.contains(name)) used.insert(name + '=' + all.environment.at(name));
    }
  }
  return {used.begin(), used.end()};
}

Words tier_options(const std::vector<run::TierChoice>& tiers) {
  Words options;
  size_t level = 0;
  for (const run::TierChoice& tier : tiers) {
    const std::string option = tier.path + (tier.sized_by_user ? ':' + std::to_string(tier.budget) : "");
    if (std::exchange(level, tier.level) != tier.level) {
      options.push_back(option);
    } else if (level != 0) {
      options.back() += ',' + option;
    }
  }
  return options;
}

std::string end_of_limit(const std::string& text) {
  if (text.empty()) return {};
  const auto limit = run::parse_time_limit(text, "--time-limit");
  return limit ? std::to_string(time(nullptr) + *limit) : "unlimited";
}

std::string percent_encoded(const std::string& text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string word;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0 || std::string_view{"/._-="}.find(static_cast<char>(c)) != std::string_view::npos) {
      word += static_cast<char>(c);
    } else {
      word += {'%', kDigits[c / 16], kDigits[c % 16]};
    }
  }
  return word;
}

std::string percent_decoded(const std::string& word) {
  std::string text;
  for (size_t at = 0; at < word.size(); ++at) {
    auto c = static_cast<unsigned char>(word[at]);
    if (c == '%' && at + 2 < word.size()) {
      std::from_chars(&word[at + 1], &word[at + 3], c, 16);
      at += 2;
    }
    text += static_cast<char>(c);
  }
  return text;
}

constexpr std::array<std::pair<std::string_view, Words TaskSettings::*>, 5> kListFields{
    {{"dir=", &TaskSettings::directories},
     {"stable=", &TaskSettings::stable},
     {"tier=", &TaskSettings::tiers},
     {"variable=", &TaskSettings::policy_variables},
     {"set=", &TaskSettings::environment}}};
constexpr std::array<std::pair<std::string_view, std::string TaskSettings::*>, 5> kTextFields{
    {{"cache=", &TaskSettings::cache},
     {"end=", &TaskSettings::end},
     {"policy=", &TaskSettings::policy_name},
     {"text=", &TaskSettings::policy_text},
     {"node=", &TaskSettings::launching_node}}};
constexpr std::string_view kKeepsScratch = "keeps-scratch";

}  // namespace

std::optional<TaskSettings> TaskSettings::of_run(const RunPlaces& places, const run::RunDescription& description,
                                                 const run::CacheChoice& cache,
                                                 const std::optional<policy::Policy>& policy, const Words& command) {
  // These rules take effect when a run ends, which would then be before the job does.
  const bool alters_files = description.has_pack_rule || description.has_leave_rule ||
                            (policy && std::ranges::any_of(policy->rules, &policy::Rule::narrow));
  if (alters_files || !description.mount.empty() || !places.trace.empty()) return {};
  TaskSettings settings{description.bases, description.stable_directories};
  // Each node has settings files of its own.
  if (!places.are_tier_sizes_shared) settings.tiers = tier_options(description.tiers);
  if (!description.dot_files.empty()) settings.directories.emplace_back(run::kEveryNetworkMount);
  if (!cache.path.empty()) settings.cache = cache.path + (cache.size > 0 ? ':' + std::to_string(cache.size) : "");
  settings.end = end_of_limit(places.time_limit);
  if (!policy) return settings;
  settings.policy_name = policy->source_name.empty() ? "the policy" : policy->source_name;
  settings.policy_text = policy->text;
  settings.policy_variables = variables_used(*policy, command);
  return settings;
}

std::string TaskSettings::encode() const {
  std::string word;
  const auto add = [&](std::string_view key, const std::string& value) {
    word.append(key).append(percent_encoded(value)).push_back(',');
  };
  for (const auto& [key, field] : kListFields) {
    for (const std::string& value : this->*field) add(key, value);
  }
  for (const auto& [key, field] : kTextFields) {
    if (!(this->*field).empty()) add(key, this->*field);
  }
  if (keeps_scratch) add(kKeepsScratch, "");
  return word;
}

TaskSettings TaskSettings::decode(const std::string& word) {
  TaskSettings settings;
  for (const std::string& part : split(word, ',')) {
    for (const auto& [key, field] : kListFields) {
      if (part.starts_with(key)) (settings.*field).push_back(percent_decoded(part.substr(key.size())));
    }
    for (const auto& [key, field] : kTextFields) {
      if (part.starts_with(key)) settings.*field = percent_decoded(part.substr(key.size()));
    }
    settings.keeps_scratch |= part == kKeepsScratch;
  }
  return settings;
}

std::optional<policy::Policy> TaskSettings::parsed_policy() const {
  if (policy_name.empty()) return {};
  policy::Policy parsed = policy::parse(policy_text, policy_name);
  parsed.warnings.clear();  // the first run has given them
  for (policy::Rule& rule : parsed.rules) {
    if (keeps_scratch && rule.action == Action::scratch) rule.action = Action::defer;
  }
  return parsed;
}

policy::Variables TaskSettings::variables() const {
  policy::Variables found;
  for (const std::string& definition : policy_variables) {
    const std::string name = definition.substr(0, definition.find('='));
    const std::optional<size_t> number = argument_number(name);
    if (number) found.arguments.resize(std::max(found.arguments.size(), *number + 1));
    (number ? found.arguments[*number] : found.environment[name]) = definition.substr(name.size() + 1);
  }
  return found;
}

}  // namespace sea::cli
