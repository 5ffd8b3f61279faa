// A job's directories as one tree, in which each holds the sums of all that is below it.
#pragma once

#include <deque>
#include <string_view>
#include <unordered_map>

#include "trace/analysis/analysis.h"

namespace sea::trace {

// A file's role, or kOutside if it is in none of the bases.
inline constexpr size_t kOutside = kRoleNames.size();
inline size_t category_of(const File& file) { return file.managed ? static_cast<size_t>(file.role) : kOutside; }

class DirectoryTree {
 public:
  struct Node {
    std::string_view name;
    uint32_t parent = kNone;  // always earlier
    uint64_t files = 0;
    Traffic traffic;
    // For the treemap's colours: read, and written.
    std::array<std::array<uint64_t, kOutside + 1>, 2> bytes_by_category{};
  };

  // `analysis` must outlive this.
  explicit DirectoryTree(const Analysis& analysis);

  // The root is the first.
  [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }
  // The node for a directory, or else for the nearest above it.
  [[nodiscard]] uint32_t find(std::string_view directory) const;
  [[nodiscard]] uint32_t find(const File& file) const;

 private:
  uint32_t add(std::string_view directory);

  std::deque<Node> nodes_{1};
  std::unordered_map<std::string_view, uint32_t> by_path_{{"", 0}, {"/", 0}};
};

}  // namespace sea::trace
