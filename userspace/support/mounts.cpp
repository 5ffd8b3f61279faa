#include "support/mounts.h"

#include <sstream>

#include "support/files.h"
#include "support/path.h"

namespace sea {
namespace {

// The kernel writes a space, a tab, a newline and a backslash in octal.
std::string without_escapes(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    std::string_view digits = text.substr(1, 3);
    const bool is_escape = text[0] == '\\' && digits.size() == 3;
    plain += is_escape ? static_cast<char>(take_number(digits, 8)) : text[0];
    text.remove_prefix(is_escape ? 4 : 1);
  }
  return plain;
}

}  // namespace

std::vector<Mount> mounts(const std::string& process) {
  std::vector<Mount> found;
  std::istringstream lines{read_file(process + "/mountinfo").value_or("")};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields{line};
    Mount mount;
    std::string parent;
    std::string options;
    if (!(fields >> mount.id >> parent >> mount.device >> mount.root >> mount.path >> options)) continue;
    while (fields >> mount.type && mount.type != "-") continue;
    fields >> mount.type;
    found.push_back({mount.id, mount.device, without_escapes(mount.root), without_escapes(mount.path),
                     options.starts_with("ro"), mount.type});
  }
  return found;
}

const Mount* mount_holding(const std::vector<Mount>& mounted, const std::string& path) {
  const Mount* holder = nullptr;
  for (const Mount& mount : mounted) {
    const bool holds = mount.path == "/" || is_within(path, mount.path);
    if (holds && (holder == nullptr || mount.path.size() >= holder->path.size())) holder = &mount;
  }
  return holder;
}

}  // namespace sea
