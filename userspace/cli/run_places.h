// Where a run works, as the options and the other settings give it.
#pragma once

#include <optional>

#include "cli/command.h"
#include "policies/rules/policy.h"
#include "run/tiers/places.h"
#include "support/function_ref.h"

namespace sea::cli {

struct RunPlaces {
  Words directories;
  Words tiers;
  std::string mount;
  std::string stats;
  bool no_history = false;
  std::string time_limit;
  Words stable;
  std::string cache;
  std::string trace;
  std::string trace_backend;
  std::optional<policy::Variables> policy_variables;  // in place of this job's own
  bool are_tier_sizes_shared = false;

  // A file speaks for many nodes and jobs, so a place in it that does not fit this one is left out, with a warning.
  // Throws Refusal.
  static RunPlaces of_settings();

  // Absolute. Throws Refusal now, and not after a day's run.
  [[nodiscard]] std::string writable_stats_path() const;
  // As the functions of these names in `run`.
  [[nodiscard]] run::CacheChoice choose_cache() const;
  [[nodiscard]] std::vector<run::TierChoice> choose_tiers(const Words& bases, Words& passed_over) const;
};

// Only that part of RunPlaces::of_settings().
Words directories_of_settings();

// Whether `choose` throws no Refusal. If it does, `tell` gets the reason.
bool is_accepted(FunctionRef<void()> choose, void (*tell)(const std::string&));

}  // namespace sea::cli
