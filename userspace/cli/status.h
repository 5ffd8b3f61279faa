// Finding this user's runs from outside them.
#pragma once

#include "cli/command.h"
#include "run/summary/report.h"

namespace sea::cli {

// Live runs wherever they are, and dead ones in the usual tiers and in these. If `name` is not empty, only the runs
// that it names, by the start of an id, a process id, a batch job or a directory; and a Refusal if there is none.
std::vector<run::RunStatus> find_runs(const std::string& name, const Words& tiers);

}  // namespace sea::cli
