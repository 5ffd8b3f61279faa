#include "policies/presets/presets.h"

#include <algorithm>
#include <vector>

#include "policies/rules/parse_error.h"
#include "preset_texts.h"

namespace sea::policy {

std::span<const Preset> presets() { return kPresets; }

const Preset* find_preset(std::string_view name) {
  const auto* const found = std::ranges::find(kPresets, lower_case(name), &Preset::name);
  return found != kPresets.end() ? found : nullptr;
}

std::string suggest_preset(std::string_view name) {
  std::vector<std::string_view> names(kPresets.size());
  std::ranges::transform(kPresets, names.begin(), &Preset::name);
  return suggestion(name, names);
}

}  // namespace sea::policy
