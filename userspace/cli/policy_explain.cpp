#include "cli/commands.h"

namespace sea::cli {

void add_policy_explain(Command&) {}

}  // namespace sea::cli
