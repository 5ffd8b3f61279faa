#include "policies/presets/presets.h"

#include "preset_texts.h"

namespace sea::policy {

std::span<const Preset> presets() { return kPresets; }

}  // namespace sea::policy
