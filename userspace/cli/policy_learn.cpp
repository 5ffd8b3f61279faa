#include "cli/commands.h"

namespace sea::cli {

void add_policy_learn(Command&) {}

}  // namespace sea::cli
