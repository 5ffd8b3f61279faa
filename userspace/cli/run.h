// `sea run`, for the subcommands that start a job in their own way.
#pragma once

#include <optional>

#include "cli/command.h"
#include "policies/rules/policy.h"

namespace sea::cli {

// As the options give them.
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
};

// Call run::leave_enclosing_run() first. Returns the exit status, and throws Refusal only before the job has started.
int run_job(const RunPlaces& places, const std::optional<policy::Policy>& policy, const Words& command);

}  // namespace sea::cli
