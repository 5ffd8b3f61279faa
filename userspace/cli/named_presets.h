// The presets that Sea has built in, and those of the site and the user.
#pragma once

#include <map>
#include <string>

namespace sea::cli {

struct NamedPreset {
  std::string path;  // empty if it is built in
  std::string_view built_in;

  // Throws Refusal.
  [[nodiscard]] std::string text() const;
};

// By their names in lower case. A file in `presets`, beside a settings file, takes the place of any weaker one.
std::map<std::string, NamedPreset> named_presets();
// Capitals do not matter. If there is none, throws a Refusal that starts with `complaint` and lists them.
NamedPreset preset_named(const std::string& name, const std::string& complaint);

}  // namespace sea::cli
