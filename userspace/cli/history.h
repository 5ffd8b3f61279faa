// What the subcommands of `sea history` share.
#pragma once

#include "cli/command.h"
#include "history/store.h"

namespace sea::cli {

// Throws Refusal if the environment names no place for it.
history::Store users_history();

void add_history_import(Command& history);
void add_history_export(Command& history);

}  // namespace sea::cli
