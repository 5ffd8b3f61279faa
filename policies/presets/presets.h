// Policies for well-known tools, built into the program.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace sea::policy {

struct Preset {
  std::string_view name;
  std::string_view text;

  // Its first line, which is a comment.
  [[nodiscard]] std::string_view summary() const { return text.substr(2, text.find('\n') - 2); }
};

std::span<const Preset> presets();
// Capitals do not matter. Null if there is none.
const Preset* find_preset(std::string_view name);
// For a name that is not found: the nearest, and all of them.
std::string suggest_preset(std::string_view name);

}  // namespace sea::policy
