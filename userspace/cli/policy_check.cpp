#include "cli/commands.h"

namespace sea::cli {

void add_policy_check(Command&) {}

}  // namespace sea::cli
