#include "support/mounts.h"

#include <algorithm>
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
    std::string options;
    if (!(fields >> mount.id >> mount.parent >> mount.device >> mount.root >> mount.path >> options)) continue;
    while (fields >> mount.type && mount.type != "-") continue;
    fields >> mount.type;
    found.push_back({mount.id, mount.device, without_escapes(mount.root), without_escapes(mount.path),
                     options.starts_with("ro"), mount.type, mount.parent});
  }
  return found;
}

// As the kernel does, this takes the first mount that the path meets on each, since that one hides any deeper.
const Mount* mount_holding(const std::vector<Mount>& mounted, const std::string& path) {
  std::vector<const Mount*> on_the_way;
  for (const Mount& mount : mounted) {
    if (mount.path == "/" || is_within(path, mount.path)) on_the_way.push_back(&mount);
  }
  std::ranges::stable_sort(on_the_way, {}, [](const Mount* mount) { return mount->path.size(); });
  const Mount* holder = nullptr;
  for (auto next = on_the_way.begin(); next != on_the_way.end();) {
    holder = *next;
    next = std::ranges::find_if(on_the_way,
                                [&](const Mount* mount) { return mount->parent == holder->id && mount != holder; });
  }
  return holder;
}

}  // namespace sea
