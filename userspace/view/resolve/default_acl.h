#pragma once

#include "table/tree.h"

namespace sea::view {

inline constexpr const char* kAccessAcl = "system.posix_acl_access";
inline constexpr const char* kDefaultAcl = "system.posix_acl_default";

// A directory's default ACL, on its way between the kernel and the table.
class DefaultAcl {
 public:
  void read(const char* path) {
    const long size = sys::call(SYS_getxattr, path, kDefaultAcl, bytes_.data(), bytes_.size());
    size_ = std::max(size, 0L);
    is_unknown_ = size == -ERANGE;
  }
  void read(const Table& table, const Directory& directory) {
    const std::string_view stored = table[directory.default_acl];
    size_ = std::min(stored.size(), bytes_.size());
    std::copy_n(stored.data(), size_, bytes_.data());
    is_unknown_ = directory.unknown_acl;
  }
  // Needs a successful reserve().
  void record(Transaction& tx, Ref<Entry> entry) const {
    Directory& directory = edit_directory(tx, entry);
    tx.release(directory.default_acl);
    directory.default_acl = tx.store(bytes());
    directory.unknown_acl = is_unknown_;
  }

  [[nodiscard]] std::string_view bytes() const { return {bytes_.data(), size_}; }
  // There is one, but it is too large to keep.
  [[nodiscard]] bool is_unknown() const { return is_unknown_; }

 private:
  size_t size_ = 0;
  bool is_unknown_ = false;
  std::array<char, kMaxCellBytes> bytes_;
};

}  // namespace sea::view
