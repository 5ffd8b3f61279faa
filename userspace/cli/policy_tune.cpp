#include "cli/commands.h"

namespace sea::cli {

void add_policy_tune(Command&) {}

}  // namespace sea::cli
