// Sea's messages, all on standard error. SEA_LOG sets the level: debug, info, warning, error or off.
#pragma once

#include <cstdint>
#include <string>

namespace sea::log {

enum class Level : uint8_t { none, error, warning, info, debug };
// For standard error, unless the user has chosen a level.
void show(Level level);
// The user's choice, in place of SEA_LOG. Warns, in the name of `origin`, if there is no such level.
void choose_level(const std::string& name, const std::string& origin);
// From now on, also appends messages to a file. Returns errno if it cannot be opened.
int record(Level level, const std::string& path);

void debug(const std::string& message);
void info(const std::string& message);
void warn(const std::string& message);
void error(const std::string& message);

// A line that the next one replaces on a terminal. Elsewhere it is an ordinary message.
void progress(const std::string& message);
bool is_terminal();
bool is_shown(Level level);

}  // namespace sea::log
