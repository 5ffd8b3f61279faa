#include "cli/commands.h"

namespace sea::cli {

void add_policy_import(Command&) {}

}  // namespace sea::cli
