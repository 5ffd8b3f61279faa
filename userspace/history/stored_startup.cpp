#include "history/stored_startup.h"

#include <algorithm>
#include <charconv>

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
    std::string text(1, step.kind);
    for (const uint32_t place : step.ranges) text.append(std::to_string(place)).push_back(' ');
    text.append(step.path).push_back('\0');
    if (bytes.size() + text.size() <= kLargestStartup) bytes += text;
  }
  return bytes;
}

mover::Startup decode_startup(std::string_view bytes) {
  mover::Startup startup;
  if (!bytes.starts_with(kFirstLine)) return startup;
  bytes.remove_prefix(kFirstLine.size());
  for (size_t end = 0; startup.size() < mover::kMostStartupSteps && (end = bytes.find('\0')) != std::string_view::npos;
       bytes.remove_prefix(end + 1)) {
    if (end <= 1) continue;
    mover::StartupStep step{static_cast<mover::StartupStep::Kind>(bytes[0])};
    std::string_view rest = bytes.substr(1, end - 1);
    for (uint32_t place = 0; std::from_chars(rest.begin(), rest.end(), place).ec == std::errc{};
         rest.remove_prefix(std::min(rest.find(' '), rest.size() - 1) + 1))
      step.ranges.push_back(place);
    step.path = rest;
    if (is_plain(rest) && std::ranges::is_sorted(step.ranges)) startup.push_back(std::move(step));
  }
  return startup;
}

}  // namespace sea::history
