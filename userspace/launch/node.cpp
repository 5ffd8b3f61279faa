#include "launch/node.h"

#include <gnu/libc-version.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <set>

#include <sys/statvfs.h>
#include "launch/overlay.h"
#include "support/error.h"
#include "support/files.h"

namespace sea {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::map<std::string, std::string> own_environment() {
  std::map<std::string, std::string> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const size_t equals = text.find('='); equals != std::string_view::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::optional<FileSystem> file_system_at(const std::string& path) {
  static const std::map<uint32_t, std::pair<Medium, const char*>> known{
      {0x01021994, {Medium::memory, "tmpfs"}},     {0x858458f6, {Medium::memory, "ramfs"}},
      {0x0000ef53, {Medium::disk, "ext4"}},        {0x58465342, {Medium::disk, "XFS"}},
      {0x9123683e, {Medium::disk, "Btrfs"}},       {0x2fc12fc1, {Medium::disk, "ZFS"}},
      {0x794c7630, {Medium::disk, "overlay"}},     {0x0bd00bd0, {Medium::network, "Lustre"}},
      {0x47504653, {Medium::network, "GPFS"}},     {0x00006969, {Medium::network, "NFS"}},
      {0x19830326, {Medium::network, "BeeGFS"}},   {0x00c36400, {Medium::network, "CephFS"}},
      {0xaad7aaea, {Medium::network, "PanFS"}},    {0x18031977, {Medium::network, "WekaFS"}},
      {0xff534d42, {Medium::network, "CIFS"}},     {0xfe534d42, {Medium::network, "SMB"}},
      {0x5346414f, {Medium::network, "AFS"}},      {0x01021997, {Medium::network, "9P"}},
      {0x20030528, {Medium::network, "OrangeFS"}}, {0x65735546, {Medium::network, "FUSE"}}};
  struct statfs status {};
  if (statfs(path.c_str(), &status) != 0) return {};
  const auto found = known.find(static_cast<uint32_t>(status.f_type));
  auto [medium, type] = found != known.end() ? found->second : std::pair{Medium::disk, "local"};
  if (std::string_view{type} == "overlay" && is_overlay_on_memory(path, status)) {
    medium = Medium::memory;
    type = "overlay in memory";
  }
  return FileSystem{medium,
                    type,
                    static_cast<int64_t>(status.f_blocks * status.f_bsize),
                    static_cast<int64_t>(status.f_bavail * status.f_bsize),
                    static_cast<uint32_t>(status.f_type),
                    (status.f_flags & ST_NOEXEC) == 0};
}

std::vector<std::string> network_mounts() {
  static const std::set<std::string_view> network{"nfs",    "nfs4", "lustre", "gpfs", "beegfs", "ceph",  "panfs",
                                                  "wekafs", "cifs", "smb3",   "afs",  "9p",     "pvfs2", "fuse"};
  static const std::set<std::string_view> local{"fuse.gvfsd-fuse",     "fuse.portal",     "fuse.lxcfs",
                                                "fuse.fuse-overlayfs", "fuse.squashfuse", "fuse.squashfuse_ll",
                                                "fuse.snapfuse"};
  const std::vector<Mount> mounted = mounts();
  std::set<std::string> paths;
  for (const Mount& mount : mounted) {
    const bool is_network =
        network.contains(mount.type) || (mount.type.starts_with("fuse.") && !local.contains(mount.type));
    if (is_network && mount.path != "/" && mount_holding(mounted, mount.path) == &mount) paths.insert(mount.path);
  }
  return {paths.begin(), paths.end()};
}

std::string state_directory() {
  if (const std::string state = variable("XDG_STATE_HOME"); state.starts_with('/')) return state + "/sea";
  const std::string home = variable("HOME");
  return home.starts_with('/') ? home + "/.local/state/sea" : "";
}

std::string boot_id() { return read_file("/proc/sys/kernel/random/boot_id").value_or("unknown"); }

std::string own_program() { return read_link("/proc/self/exe"); }

std::string preload_library() {
  if (own_program().empty()) throw Refusal{"/proc is not mounted, and Sea cannot work without it"};
  std::string library =
      std::filesystem::path{own_program()}.parent_path().parent_path() / SEA_LIBRARY_DIR / "libsea.so";
  if (access(library.c_str(), R_OK) != 0) {
    throw Refusal{IoError{errno, "read", library}.message() +
                  "; install Sea again, and move its bin and lib directories together"};
  }
  return library;
}

std::string quickest_build_of(const std::string& library) {
  const std::filesystem::path portable{library};
  const std::filesystem::path quick = portable.parent_path() / "glibc-2.34" / portable.filename();
  return strverscmp(gnu_get_libc_version(), "2.34") >= 0 && access(quick.c_str(), R_OK) == 0 ? quick : portable;
}

}  // namespace sea
