#include "trace/report/page/directory_tree.h"

#include "support/path.h"

namespace sea::trace {
namespace {

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return before(path, slash == std::string_view::npos ? 0 : slash);
}

}  // namespace

DirectoryTree::DirectoryTree(const Analysis& analysis) {
  for (const Directory& directory : analysis.directories) nodes_[add(directory.path)].traffic += directory.traffic;
  for (const File& file : analysis.files) {
    Node& node = nodes_[add(parent_of(file.path))];
    ++node.files;
    node.bytes_by_category[0][category_of(file)] += file.traffic.bytes_read;
    node.bytes_by_category[1][category_of(file)] += file.traffic.bytes_written;
  }
  for (size_t index = nodes_.size() - 1; index > 0; --index) {
    const Node& node = nodes_[index];
    Node& parent = nodes_[node.parent];
    parent.files += node.files;
    parent.traffic += node.traffic;
    for (size_t category = 0; category <= kOutside; ++category) {
      for (const size_t way : {0, 1}) parent.bytes_by_category[way][category] += node.bytes_by_category[way][category];
    }
  }
}

uint32_t DirectoryTree::add(std::string_view directory) {
  std::vector<std::string_view> missing;
  for (; !by_path_.contains(directory); directory = parent_of(directory)) missing.push_back(directory);
  uint32_t node = by_path_.at(directory);
  for (; !missing.empty(); missing.pop_back()) {
    nodes_.push_back({.name = last_component(missing.back()), .parent = node});
    by_path_[missing.back()] = node = static_cast<uint32_t>(nodes_.size() - 1);
  }
  return node;
}

uint32_t DirectoryTree::find(std::string_view directory) const {
  while (!by_path_.contains(directory)) directory = parent_of(directory);
  return by_path_.at(directory);
}

uint32_t DirectoryTree::find(const File& file) const { return find(parent_of(file.path)); }

}  // namespace sea::trace
