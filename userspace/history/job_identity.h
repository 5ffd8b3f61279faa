// Which job a command is, by what its scripts say and not by what they are called.
#pragma once

#include <string>
#include <vector>

#include "history/record.h"

namespace sea::history {

struct JobIdentity {
  predictor::Task task;
  // Shared by runs of one script on different data, which can share a policy.
  uint64_t family = 0;
  Label label{};  // the names of its program and script, for people
};

struct IdentifiedJob {
  JobIdentity identity;
  std::string text;     // all that its identity and its sketch are made of
  std::string missing;  // a program or a script that the command names, and that does not exist
  std::string remark;   // for people, on which part of a batch script the job is
};

// Reads the files that the command names.
IdentifiedJob identify(const std::vector<std::string>& command);
// The same for a batch script wherever it is stored, so that its accounting, its runs and a prediction agree. The
// scripts that it calls are looked for in `directory`, unless that is empty.
IdentifiedJob identify_batch_script(const std::string& script, std::string_view name,
                                    std::span<const std::string> arguments, const std::string& directory);
// For a job of which only some text and a name are known.
IdentifiedJob identify_text(std::string text, std::string_view name);

}  // namespace sea::history
