#include "support/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>

#include "support/fd.h"

namespace sea::log {
namespace {

constexpr const char* kClearLine = "\r\033[K";
bool progress_showing = false;
bool is_level_chosen = false;
spdlog::level::level_enum recorded_level = spdlog::level::off;
std::string record_path;

spdlog::level::level_enum as_spdlog(Level level) {
  using namespace spdlog::level;
  return std::array{off, err, spdlog::level::warn, spdlog::level::info, spdlog::level::debug}.at(
      static_cast<size_t>(level));
}

// Opened for each message, since Sea's processes close the descriptors that they inherit.
Fd open_record(int flags = 0) {
  return Fd{sys::open(AT_FDCWD, record_path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0666)};
}

void append_to_record(const std::string& message) {
  const time_t now = time(nullptr);
  tm parts{};
  std::array<char, 32> stamp{};
  strftime(stamp.data(), stamp.size(), "%F %T sea: ", localtime_r(&now, &parts));
  const std::string line = stamp.data() + message + '\n';
  sys::call(SYS_write, open_record().get(), line.data(), line.size());
}

void set_level(spdlog::logger& logger, const std::string& name, const std::string& origin) {
  const auto level = spdlog::level::from_str(name.empty() ? "info" : name);
  const bool known = level != spdlog::level::off || name == "off";
  is_level_chosen = !name.empty();
  logger.set_level(known ? level : spdlog::level::info);
  logger.set_pattern(logger.should_log(spdlog::level::debug) ? "sea: %T.%e %v" : "sea: %v");
  if (!known)
    logger.log(spdlog::level::warn,
               spdlog::string_view_t{"warning: " + origin + " is not a level; use debug, info, warning, error or off"});
}

spdlog::logger make_logger() {
  spdlog::logger logger{"sea", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  const char* variable = std::getenv("SEA_LOG");
  set_level(logger, variable != nullptr ? variable : "", "SEA_LOG");
  return logger;
}

spdlog::logger& logger() {
  static spdlog::logger instance = make_logger();
  return instance;
}

void write(spdlog::level::level_enum level, const std::string& message) {
  if (level >= recorded_level) append_to_record(message);
  if (!logger().should_log(level)) return;
  if (progress_showing) std::fputs(kClearLine, stderr);
  progress_showing = false;
  logger().log(level, spdlog::string_view_t{message});
}

}  // namespace

void show(Level level) {
  spdlog::logger& shown = logger();
  if (!is_level_chosen) shown.set_level(as_spdlog(level));
}

void choose_level(const std::string& name, const std::string& origin) { set_level(logger(), name, origin); }

int record(Level level, const std::string& path) {
  record_path = path;
  const Fd file = open_record(O_CREAT);
  if (file) recorded_level = as_spdlog(level);
  return file ? 0 : -file.get();
}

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

bool is_shown(Level level) { return logger().should_log(as_spdlog(level)); }

bool is_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace sea::log
