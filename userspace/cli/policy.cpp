#include "cli/commands.h"

namespace sea::cli {

void add_policy(Command& sea) {
  Command& policy = sea.subcommand("policy", "Learn, show, check, explain, simulate, tune or import a policy");
  add_policy_learn(policy);
  add_policy_show(policy);
  add_policy_presets(policy);

  add_policy_check(policy);
  add_policy_explain(policy);
  add_policy_simulate(policy);
  add_policy_tune(policy);

  add_policy_import(policy);
}

}  // namespace sea::cli
