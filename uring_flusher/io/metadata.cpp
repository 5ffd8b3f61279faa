#include "uring_flusher/io/metadata.h"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "support/path.h"
#include "support/sys.h"
#include "view/base_attributes.h"

namespace sea::mover {
namespace {

std::vector<std::string> attribute_names(const char* path) {
  std::string list(std::max(sys::call(SYS_listxattr, path, nullptr, 0), 0L), '\0');
  if (!list.empty()) list.resize(std::max(sys::call(SYS_listxattr, path, list.data(), list.size()), 0L));
  std::vector<std::string> names;
  for (size_t at = 0; at < list.size(); at += strlen(&list[at]) + 1) {
    const std::string_view name = &list[at];
    // Others, such as a security label, belong to the file system that the file is on.
    if (name.starts_with("user.") || view::is_posix_acl(name)) names.emplace_back(name);
  }
  return names;
}

// Nothing if there was nothing to do.
std::optional<StepResult> apply_attributes(const Metadata& wanted, const char* path, ApplyOptions options,
                                           mode_t mode_now) {
  std::vector<std::string> unwanted =
      options.has_attributes || options.may_have_acl ? attribute_names(path) : std::vector<std::string>{};
  for (const auto& attribute : wanted.attributes) std::erase(unwanted, attribute.first);
  if (unwanted.empty() && wanted.attributes.empty()) return {};
  if ((mode_now & S_IWUSR) == 0) sys::chmod(AT_FDCWD, path, (mode_now & 07777) | S_IWUSR);
  for (const std::string& name : unwanted) {
    const long result = sys::call(SYS_removexattr, path, name.c_str());
    if (result < 0 && result != -ENODATA) return StepResult{result, "remove an attribute of"};
  }
  for (const auto& [name, value] : wanted.attributes) {
    const long result = sys::call(SYS_setxattr, path, name.c_str(), value.data(), value.size(), 0);
    if (result < 0) return StepResult{result, "set an attribute of"};
  }
  return StepResult{};
}

// Some file systems have no modes or times to set, and the job's own calls would have been refused or ignored.
bool is_fatal(long result) { return result < 0 && result != -EPERM && result != -EOPNOTSUPP && result != -ENOSYS; }

}  // namespace

Metadata Metadata::read(int fd) {
  if (sys::call(SYS_flistxattr, fd, nullptr, 0) > 0) return read(descriptor_path(fd).c_str());
  Metadata metadata;
  sys::fstat(fd, metadata.status);
  return metadata;
}

Metadata Metadata::read(const char* path) {
  Metadata metadata;
  sys::stat(AT_FDCWD, path, metadata.status, 0);
  for (std::string& name : attribute_names(path)) {
    std::string value(std::max(sys::call(SYS_getxattr, path, name.c_str(), nullptr, 0), 0L), '\0');
    const long size = sys::call(SYS_getxattr, path, name.c_str(), value.data(), value.size());
    if (size >= 0) metadata.attributes.emplace_back(std::move(name), value.substr(0, size));
  }
  // An ACL sets the mode, which may then forbid setting the others.
  std::stable_partition(metadata.attributes.begin(), metadata.attributes.end(),
                        [](const auto& attribute) { return attribute.first.starts_with("user."); });
  return metadata;
}

StepResult apply_metadata(const Metadata& wanted, int fd, ApplyOptions options, struct stat& status) {
  const auto path = descriptor_path(fd);  // works for O_PATH too
  const struct stat& source = wanted.status;
  // First, because a network file system sends its cached writes now, and would then set the time itself.
  const std::array<timespec, 2> times{source.st_atim, source.st_mtim};
  long timed = options.times ? sys::call(SYS_utimensat, fd, nullptr, times.data(), 0) : 0;
  if (timed == -EBADF) timed = sys::call(SYS_utimensat, AT_FDCWD, path.c_str(), times.data(), 0);
  if (is_fatal(timed)) return {timed, "write"};
  if (const int error = sys::fstat(fd, status)) return {error, "stat"};

  // Only what the job chose is passed on: the base may map this user to another.
  const bool new_owner = source.st_uid != status.st_uid && source.st_uid != geteuid();
  const bool new_group = source.st_gid != status.st_gid;
  if (new_owner || new_group) {
    const long result = sys::call(SYS_fchownat, fd, "", new_owner ? source.st_uid : -1, source.st_gid, AT_EMPTY_PATH);
    if (is_fatal(result) && result != -EINVAL) return {result, "set the owner of"};
  }
  const std::optional<StepResult> attributes = apply_attributes(wanted, path.c_str(), options, status.st_mode);
  if (attributes && attributes->failed()) return *attributes;
  const bool was_widened = attributes && (status.st_mode & S_IWUSR) == 0;
  if (const int error = new_owner || new_group || attributes ? sys::fstat(fd, status) : 0) return {error, "stat"};
  const mode_t binding = options.chmod == Chmod::for_special_bits && !was_widened ? 07000 : 07777;
  if (options.chmod != Chmod::always && ((status.st_mode ^ source.st_mode) & binding) == 0) return {};
  const long result = sys::chmod(AT_FDCWD, path.c_str(), source.st_mode & 07777);
  if (is_fatal(result)) return {result, "set the mode of"};
  return {sys::fstat(fd, status), "stat"};
}

}  // namespace sea::mover
