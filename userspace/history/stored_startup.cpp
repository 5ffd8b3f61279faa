#include "history/stored_startup.h"

namespace sea::history {
namespace {

constexpr std::string_view kFirstLine = "sea start-up 1\n";

bool is_plain(std::string_view path) {
  const std::string whole = std::string{path} + '/';
  return path.starts_with('/') && whole.find("//") == std::string::npos && whole.find("/./") == std::string::npos &&
         whole.find("/../") == std::string::npos;
}

}  // namespace

std::string encode(const mover::Startup& startup) {
  std::string bytes{kFirstLine};
  for (const mover::StartupStep& step : startup) {
    if (bytes.size() + step.path.size() + 2 <= kLargestStartup)
      bytes.append(1, step.kind).append(step.path).push_back('\0');
  }
  return bytes;
}

mover::Startup decode_startup(std::string_view bytes) {
  mover::Startup startup;
  if (!bytes.starts_with(kFirstLine)) return startup;
  bytes.remove_prefix(kFirstLine.size());
  for (size_t end = 0; startup.size() < mover::kMostStartupSteps && (end = bytes.find('\0')) != std::string_view::npos;
       bytes.remove_prefix(end + 1)) {
    if (end > 1 && is_plain(bytes.substr(1, end - 1)))
      startup.push_back({static_cast<mover::StartupStep::Kind>(bytes[0]), std::string{bytes.substr(1, end - 1)}});
  }
  return startup;
}

}  // namespace sea::history
