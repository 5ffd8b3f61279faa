// Runs that have lost their supervisor.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "run/summary/report.h"

namespace sea::run {

// From outside the run. It warns of whatever is wrong, and gives nothing if the run cannot be read at all.
std::optional<RunStatus> status_of_run(const std::string& directory);

// Finishes the flush of one run if it is dead. False if something of it is still not on the base.
bool recover(const std::string& directory);
// Warns of dead runs in these tiers.
void mention_dead_runs(const std::vector<std::string>& tiers);
// Stands in for a dead run's mover for as long as its job is asking for things.
void stand_by(const std::string& directory);

}  // namespace sea::run
