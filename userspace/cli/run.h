// `sea run`, for the subcommands that start a job in their own way.
#pragma once

#include <optional>

#include "cli/run_places.h"

namespace sea::cli {

// Call run::leave_enclosing_run() first. Returns the exit status, and throws Refusal only before the job has started.
int run_job(const RunPlaces& places, const std::optional<policy::Policy>& policy, const Words& command);

}  // namespace sea::cli
