// Each subcommand has a file of its own, which declares its options and what it does.
#pragma once

#include "cli/command.h"

namespace sea::cli {

void add_run(Command& sea);
void add_flush(Command& sea);
void add_status(Command& sea);
void add_cache(Command& sea);
void add_recover(Command& sea);
void add_doctor(Command& sea);
void add_config(Command& sea);
void add_trace(Command& sea);
void add_report(Command& sea);
void add_policy(Command& sea);
void add_predict(Command& sea);
void add_history(Command& sea);
void add_model(Command& sea);
// Not for people: a job whose supervisor has died starts this when it needs a mover.
void add_assist(Command& sea);
// Nor is this: the job starts it in place of a container engine.
void add_contain(Command& sea);
// Nor is this: sea_launch.sh starts it.
void add_launch(Command& sea);
// Nor are these: the job starts the first in place of a launcher, which starts the second in place of each task.
void add_step(Command& sea);
void add_task(Command& sea);

void add_policy_learn(Command& policy);
void add_policy_show(Command& policy);
void add_policy_presets(Command& policy);
void add_policy_check(Command& policy);
void add_policy_explain(Command& policy);
void add_policy_simulate(Command& policy);
void add_policy_tune(Command& policy);
void add_policy_import(Command& policy);

inline constexpr const char* kDirHelp =
    "A directory to manage, or auto for every network mount (default: the working directory)";
inline constexpr const char* kTierHelp =
    "A fast local directory and its budget, fastest first (default: found and sized)";

// The directories of these --tier options, which must exist.
Words existing_tiers(const Words& tiers);

}  // namespace sea::cli
