#include "view/resolve/mount.h"

#include <algorithm>

namespace sea::view {
bool show_in_mount(const Table& table, PathText& path) {
  const std::string_view base = table[table.settings().bases[0].path];
  const std::string_view mount = table[table.settings().mount];
  if (mount.empty() || !is_within(path.view(), base)) return false;
  const size_t rest = path.size() - base.size();
  if (mount.size() + rest >= PathText::capacity()) return false;
  std::memmove(path.data() + mount.size(), path.data() + base.size(), rest);
  std::copy(mount.begin(), mount.end(), path.data());
  path.resize(mount.size() + rest);
  return true;
}

KernelPath::KernelPath(Table& table, const char* path, Follow follow) : given_{path} {
  with_location(table, {AT_FDCWD, path}, follow, [&](Location& at) -> Result {
    if (!at.through_mount && !at.placeholder_link) return 0;
    if (!at.managed) return text_ << at.for_kernel().path, 0;
    return on_base_whole(at, [&](const char* real) { return text_ << real << (at.trailing_slash ? "/" : ""), 0L; });
  });
}

}  // namespace sea::view
