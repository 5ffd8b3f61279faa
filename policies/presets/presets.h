// Policies for well-known tools, built into the program.
#pragma once

#include <span>
#include <string_view>

namespace sea::policy {

struct Preset {
  std::string_view name;
  std::string_view text;
};

std::span<const Preset> presets();

}  // namespace sea::policy
