// What `sbatch` would make of a command line and its script, before the job runs.
#pragma once

#include "history/job_identity.h"

namespace sea::history {

// As identify(), for a job that has yet to be submitted. The command may be `sbatch` with its options, or name a
// script, whose #SBATCH lines then give the request. If the script has one `sea run`, the job is what that starts.
// With `as_whole` it is the script all the same, as Slurm's accounting knows it.
IdentifiedJob identify_submission(const std::vector<std::string>& command, bool as_whole = false);

// The words that follow the script in a line such as "sbatch -J x job.sh a b".
std::vector<std::string> arguments_of_submitted(const std::string& line);

}  // namespace sea::history
