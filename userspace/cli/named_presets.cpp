#include "cli/named_presets.h"

#include <filesystem>

#include "cli/settings_files.h"
#include "policies/presets/presets.h"
#include "policies/rules/parse_error.h"
#include "policies/rules/policy.h"
#include "support/error.h"
#include "support/files.h"

namespace sea::cli {

std::string NamedPreset::text() const {
  return path.empty() ? std::string{built_in}
                      : read_source(path, policy::kMaxPolicyBytes, "the preset", "make it a file that you can read");
}

std::map<std::string, NamedPreset> named_presets() {
  std::map<std::string, NamedPreset> presets;
  for (const policy::Preset& preset : policy::presets()) presets[std::string{preset.name}] = {"", preset.text};
  for (const std::filesystem::path directory : settings_directories()) {
    for (const std::filesystem::path file : list_directory(directory / "presets")) {
      // A name with a dot in it would be taken for a file's.
      if (file.extension() == ".toml" && file.stem().string().find('.') == std::string::npos)
        presets[policy::lower_case(file.stem().string())] = {directory / "presets" / file};
    }
  }
  return presets;
}

NamedPreset preset_named(const std::string& name, const std::string& complaint) {
  const std::map<std::string, NamedPreset> presets = named_presets();
  if (const auto found = presets.find(policy::lower_case(name)); found != presets.end()) return found->second;
  Words names;
  for (const auto& preset : presets) names.push_back(printable(preset.first));
  throw Refusal{complaint + "; " + policy::suggestion(name, std::vector<std::string_view>{names.begin(), names.end()})};
}

}  // namespace sea::cli
