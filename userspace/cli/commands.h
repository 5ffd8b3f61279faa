// One function for each subcommand. Each returns the exit status, and may throw Refusal.
#pragma once

#include <string>
#include <vector>

namespace sea::cli {

using Words = std::vector<std::string>;

struct RunOptions {
  Words directories;
  Words tiers;
  std::string policy;
  std::string stats;
  Words command;
};

int run_command(const RunOptions& options);
int flush_command(const Words& paths);
int status_command(const Words& tiers, bool json);
int recover_command(const Words& tiers);
int doctor_command(const Words& directories, const Words& tiers);
// Not for people: a job whose supervisor has died starts this when it needs a mover.
int assist_command(const std::string& run_directory);

// The directories of these --tier options, which must exist.
Words existing_tiers(const Words& tiers);

}  // namespace sea::cli
