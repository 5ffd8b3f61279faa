#include "cli/commands.h"

namespace sea::cli {

void add_policy_simulate(Command&) {}

}  // namespace sea::cli
