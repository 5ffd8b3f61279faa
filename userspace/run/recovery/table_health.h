// Whether a run's table can be used, asked from outside the run.
#pragma once

#include <string>

#include "table/table.h"

namespace sea::run {

// Checks every record. It does so in another process and with a deadline, since a damaged table can do anything to its
// reader.
bool has_sound_table(const std::string& directory);
// A process of the run's job that may still use its table, in words. Empty if there is none.
std::string find_user_of_table(const std::string& directory);
// If the table's lock is held by a process that is stopped: a message that names it and the cure. Otherwise empty.
std::string describe_stopped_lock_holder(const view::Table& table);

}  // namespace sea::run
