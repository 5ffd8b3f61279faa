#pragma once

#include <string>
#include <vector>

#include "run/mover_process.h"
#include "run/run_directory.h"

namespace sea::run {

// Makes the run, starts its mover and the job, passes on signals, and returns the status to exit with.
// Throws Refusal only before the job has started.
int supervise(const RunDescription& description, MoverSettings settings, const std::vector<std::string>& command);

}  // namespace sea::run
