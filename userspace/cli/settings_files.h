// The files that settings and presets come from.
#pragma once

#include "cli/command.h"

namespace sea::cli {

// The installation's, the node's and the user's, weakest first. They need not exist.
Words settings_directories();
std::string settings_file_in(const std::string& directory);

// Puts the files' settings in force. Throws Refusal.
void read_settings_files();

}  // namespace sea::cli
