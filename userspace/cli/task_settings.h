// What a run hands on to the runs of the tasks that its job launches.
#pragma once

#include <optional>

#include "cli/run.h"
#include "run/tiers/run_directory.h"

namespace sea::cli {

// They reach the other nodes in the command line, since no file and no variable is sure to.
struct TaskSettings {
  Words directories;
  Words stable;
  Words tiers;
  std::string cache;
  std::string end;  // seconds since the epoch, or "unlimited". Empty leaves it to the scheduler.
  std::string policy_name;
  std::string policy_text;
  Words policy_variables;  // each NAME=VALUE, as they were when the run began
  Words environment;       // the same, to be set in the task
  std::string launching_node;
  bool keeps_scratch = false;

  // Nothing if its tasks cannot have runs that do as it would.
  static std::optional<TaskSettings> of_run(const RunPlaces& places, const run::RunDescription& description,
                                            const run::CacheChoice& cache, const std::optional<policy::Policy>& policy,
                                            const Words& command);

  // One word, with no character that means anything to a launcher.
  [[nodiscard]] std::string encode() const;
  static TaskSettings decode(const std::string& word);

  // Throws Refusal.
  [[nodiscard]] std::optional<policy::Policy> parsed_policy() const;
  [[nodiscard]] policy::Variables variables() const;
};

}  // namespace sea::cli
