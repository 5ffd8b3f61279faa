#include "run/tiers/retained_files.h"

#include <sys/file.h>
#include <unistd.h>

#include <fstream>

#include "run/tiers/run_directory.h"

namespace sea::run {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIndexName = ".sea-left";

bool is_own_directory(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() && (status.st_mode & S_IWOTH) == 0;
}

}  // namespace

RetainedFiles::RetainedFiles(const std::string& tier) : root_{tier}, is_tier_{is_own_directory(tier)} {
  if (!is_tier_) root_ /= "sea-left-" + std::to_string(geteuid());
  open();
}

void RetainedFiles::open() {
  if (!is_tier_ && !is_private_directory(root_)) return;
  lock_ = Fd{sys::open(AT_FDCWD, root_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  flock(lock_.get(), LOCK_EX);
  const std::vector<std::string> fields = read_fields(root_ / kIndexName);
  for (size_t at = 0; at + 1 < fields.size(); at += 2) {
    if (inode_of(place_of(fields[at])) != 0) {
      index_[fields[at]] = fields[at + 1];
    } else {
      changed_ = true;
    }
  }
}

IoError RetainedFiles::put(const std::string& file, const std::string& base, const std::string& path) {
  if (!lock_) {
    mkdir(root_.c_str(), 0700);
    open();
  }
  if (!lock_ || path.starts_with(kIndexName)) return {EEXIST, "create", root_};
  const auto known = index_.find(path);
  if (known != index_.end() && known->second == base && inode_of(place_of(path)) != inode_of(file))
    unlink(place_of(path).c_str());
  if (IoError error = link_below(root_, path, file)) return error;
  index_[path] = base;
  changed_ = true;
  return {};
}

void RetainedFiles::remove(const std::string& path, uint64_t inode) {
  if (!index_.contains(path) || inode_of(place_of(path)) != inode || unlink(place_of(path).c_str()) != 0) return;
  index_.erase(path);
  changed_ = true;
  for (fs::path above = fs::path{path}.parent_path(); !above.empty() && rmdir(place_of(above).c_str()) == 0;)
    above = above.parent_path();
}

IoError RetainedFiles::write_index() {
  if (!std::exchange(changed_, false)) return {};
  std::vector<std::string> fields;
  for (const auto& [path, base] : index_) fields.insert(fields.end(), {path, base});
  if (!fields.empty()) return write_fields(root_ / kIndexName, fields);
  unlink((root_ / kIndexName).c_str());
  return {};
}

uint64_t inode_of(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

IoError link_below(const fs::path& root, const fs::path& path, const std::string& file) {
  fs::path place = root;
  for (const fs::path& name : path.parent_path()) {
    place /= name;
    std::error_code ignored;
    if (mkdir(place.c_str(), 0700) == 0) continue;
    if (const int error = errno; !fs::is_directory(fs::symlink_status(place, ignored))) return {error, "create", place};
  }
  place /= path.filename();
  if (inode_of(place) == inode_of(file) || linkat(AT_FDCWD, file.c_str(), AT_FDCWD, place.c_str(), 0) == 0) return {};
  return {errno, "create", place};
}

std::vector<std::string> read_fields(const std::string& path) {
  std::vector<std::string> fields;
  std::ifstream file{path};
  for (std::string field; std::getline(file, field, '\0');) fields.push_back(field);
  return fields;
}

IoError write_fields(const std::string& path, const std::vector<std::string>& fields) {
  const std::string staged = path + ".new";
  const mode_t umask_before = umask(077);
  std::ofstream file{staged};
  umask(umask_before);
  for (const std::string& field : fields) file << field << '\0';
  file.close();
  return file && rename(staged.c_str(), path.c_str()) == 0 ? IoError{} : IoError{errno, "write", path};
}

}  // namespace sea::run
