#include "launch/overlay.h"

#include <linux/magic.h>
#include <mntent.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "support/mounts.h"

namespace sea {
namespace {

// As it was named when the overlay was mounted. Empty if the overlay has none.
std::string upper_layer_of(const std::string& mount_point) {
  FILE* table = setmntent("/proc/self/mounts", "re");
  if (table == nullptr) return {};
  std::string upper;
  std::vector<char> line(64 << 10);  // an image's layers make a long line
  for (mntent entry{}; getmntent_r(table, &entry, line.data(), static_cast<int>(line.size())) != nullptr;) {
    if (mount_point != entry.mnt_dir) continue;
    const char* option = hasmntopt(&entry, "upperdir");
    const std::string assignment = option != nullptr ? std::string{option, std::strcspn(option, ",")} : "";
    upper = assignment.substr(assignment.find('=') + 1);
  }
  endmntent(table);
  return upper;
}

// An overlay shows the totals of its upper layer, and the size of that layer's top directory. A tmpfs reserves no
// blocks, and gives a directory no blocks and 20 bytes for each entry, "." and ".." included.
bool looks_like_tmpfs(const std::string& mount_point, const struct statfs& status) {
  constexpr off_t kBytesForEntry = 20;
  struct stat top {};
  return stat(mount_point.c_str(), &top) == 0 && top.st_blocks == 0 && top.st_size >= 2 * kBytesForEntry &&
         top.st_size % kBytesForEntry == 0 && status.f_bfree == status.f_bavail &&
         status.f_bsize == sysconf(_SC_PAGESIZE) && status.f_blocks <= static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES));
}

}  // namespace

bool is_overlay_on_memory(const std::string& path, const struct statfs& status) {
  std::error_code ignored;
  const std::vector<Mount> mounted = mounts();
  const Mount* mount = mount_holding(mounted, std::filesystem::canonical(path, ignored));
  const std::string upper = mount != nullptr ? upper_layer_of(mount->path) : "";
  if (upper.empty()) return false;
  // In a container, or after the change of root at boot, that name leads nowhere, or to something else.
  struct statfs layer {};
  if (statfs(upper.c_str(), &layer) != 0 || layer.f_type == OVERLAYFS_SUPER_MAGIC || layer.f_blocks != status.f_blocks)
    return looks_like_tmpfs(mount->path, status);
  return layer.f_type == TMPFS_MAGIC || layer.f_type == RAMFS_MAGIC;
}

}  // namespace sea
