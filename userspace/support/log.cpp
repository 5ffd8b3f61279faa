#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace sea::log {
namespace {

constexpr const char* kClearLine = "\r\033[K";
bool progress_showing = false;

spdlog::logger make_logger() {
  spdlog::logger logger{"sea", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  const char* variable = std::getenv("SEA_LOG");
  const std::string name = variable != nullptr && variable[0] != '\0' ? variable : "info";
  const auto level = spdlog::level::from_str(name);
  const bool known = level != spdlog::level::off || name == "off";
  logger.set_level(known ? level : spdlog::level::info);
  logger.set_pattern(logger.should_log(spdlog::level::debug) ? "sea: %T.%e %v" : "sea: %v");
  if (!known) logger.warn("warning: SEA_LOG is not a level; use debug, info, warning, error or off");
  return logger;
}

spdlog::logger& logger() {
  static spdlog::logger instance = make_logger();
  return instance;
}

void write(spdlog::level::level_enum level, const std::string& message) {
  if (!logger().should_log(level)) return;
  if (progress_showing) std::fputs(kClearLine, stderr);
  progress_showing = false;
  logger().log(level, spdlog::string_view_t{message});
}

}  // namespace

void debug(const std::string& message) { write(spdlog::level::debug, message); }
void info(const std::string& message) { write(spdlog::level::info, message); }
void warn(const std::string& message) { write(spdlog::level::warn, "warning: " + message); }
void error(const std::string& message) { write(spdlog::level::err, "error: " + message); }

void progress(const std::string& message) {
  if (!is_terminal()) return info(message);
  if (!logger().should_log(spdlog::level::info)) return;
  std::fprintf(stderr, "%ssea: %s", kClearLine, message.c_str());
  progress_showing = true;
}

bool is_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace sea::log
