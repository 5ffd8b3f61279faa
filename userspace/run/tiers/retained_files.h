// Where a tier keeps the files that runs have left in it, each at its path relative to its base.
//
// The directory may hold anything else too, so an index says which files Sea put there, and for which base.
// No other file is ever shown to a job, replaced or removed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/fd.h"

namespace sea::run {

// Holds a lock against other runs for as long as it lives.
class RetainedFiles {
 public:
  // The tier itself if it is this user's own, and otherwise a private directory in it.
  explicit RetainedFiles(const std::string& tier);

  [[nodiscard]] std::string place_of(const std::string& path) const { return root_ / path; }
  // The base of each file, by its path.
  [[nodiscard]] const std::map<std::string, std::string>& index() const { return index_; }

  // Links `file` here. EEXIST if something that is not this base's has the place.
  IoError put(const std::string& file, const std::string& base, const std::string& path);
  // Unless another file has taken its place.
  void remove(const std::string& path, uint64_t inode);
  IoError write_index();

 private:
  void open();

  std::filesystem::path root_;
  bool is_tier_;
  Fd lock_;
  std::map<std::string, std::string> index_;
  bool changed_ = false;
};

// Of a link itself, or 0 if there is no such file.
uint64_t inode_of(const std::string& path);
// Links `file` at `path` below `root`, making private directories on the way and following no symbolic link.
IoError link_below(const std::filesystem::path& root, const std::filesystem::path& path, const std::string& file);

// Files of fields that each end in a zero byte, so that any name can be one.
std::vector<std::string> read_fields(const std::string& path);
IoError write_fields(const std::string& path, const std::vector<std::string>& fields);

}  // namespace sea::run
