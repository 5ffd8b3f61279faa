// What `sbatch` would make of a command line and its script, before the job runs.
#pragma once

#include <optional>

#include "history/job_identity.h"

namespace sea::history {

// A script with one `sea run` can be known to the history as a whole, or by the command that this starts.
struct Submission {
  IdentifiedJob job;                       // that command for a batch script, and else the whole
  std::optional<IdentifiedJob> otherwise;  // the other of the two
};

// As identify(), for a job that has yet to be submitted. The command may be `sbatch` with its options, or name a script
// with #SBATCH lines, which then give the request.
Submission identify_submission(const std::vector<std::string>& command);

// The words that follow the script in a line such as "sbatch -J x job.sh a b".
std::vector<std::string> arguments_of_submitted(const std::string& line);

}  // namespace sea::history
