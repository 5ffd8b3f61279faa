#include "policies/learner/globs.h"

#include <algorithm>

#include "support/text.h"

namespace sea::learner {
std::string escaped(std::string_view bytes) {
  constexpr std::string_view kSyntax = "*?[]{},\\$!~";
  std::string glob;
  while (!bytes.empty()) {
    const std::string_view start = bytes;
    rule_program::take_character(bytes);
    const std::string_view character = start.substr(0, start.size() - bytes.size());
    if (kSyntax.find(character[0]) != std::string_view::npos) {
      glob.append("\\").append(character);
    } else {
      glob += printable(character) == character ? character : "?";
    }
  }
  return glob;
}

std::string either(const std::vector<std::string>& globs) {
  if (globs.size() == 1) return globs[0];
  std::string list;
  for (const std::string& glob : globs) list += (list.empty() ? '{' : ',') + glob;
  return list + '}';
}

std::string joined(std::span<const Pattern> patterns) {
  std::map<std::string, std::vector<std::string>> by_directory;
  for (const Pattern& pattern : patterns) by_directory[pattern.directory].push_back(pattern.rest);
  std::vector<std::string> globs;
  globs.reserve(by_directory.size());
  for (const auto& [directory, names] : by_directory) globs.push_back(directory + either(names));
  std::string glob = either(globs);
  // A bare space at either end would be warned about as a slip.
  if (glob.starts_with(' ')) glob.replace(0, 1, "[ ]");
  if (glob.ends_with(' ')) glob.replace(glob.size() - 1, 1, "[ ]");
  return glob;
}

}  // namespace sea::learner
