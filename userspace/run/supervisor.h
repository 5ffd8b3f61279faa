#pragma once

#include <string>
#include <vector>

#include "run/cluster/peer_process.h"
#include "run/mover_process.h"
#include "run/step.h"

namespace sea::run {

// Makes the run, starts its mover and the job, passes on signals, and returns the status to exit with.
// Does not return if the job died of a SIGINT or SIGQUIT that the whole process group had: Sea then dies of it too.
// Throws Refusal only before the job has started.
int supervise(const RunDescription& description, MoverSettings settings, const std::vector<std::string>& command,
              StepMembers members, PeerProcess peers, JobObserver& observer);

}  // namespace sea::run
