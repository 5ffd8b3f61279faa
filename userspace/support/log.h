// Sea's messages, all on standard error. SEA_LOG sets the level: debug, info, warning, error or off.
#pragma once

#include <string>

namespace sea::log {

void debug(const std::string& message);
void info(const std::string& message);
void warn(const std::string& message);
void error(const std::string& message);

// A line that the next one replaces on a terminal. Elsewhere it is an ordinary message.
void progress(const std::string& message);
bool is_terminal();

}  // namespace sea::log
