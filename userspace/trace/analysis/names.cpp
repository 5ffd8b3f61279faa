#include "trace/analysis/names.h"

#include <vector>

namespace sea::trace {
namespace {

// Bounds the work for one path, whatever a damaged trace says.
constexpr size_t kDeepest = 4096;

}  // namespace

uint32_t Names::find(uint32_t parent, std::string_view name) const {
  const auto found = children_.find({parent, name});
  return found != children_.end() ? found->second : kNone;
}

uint32_t Names::add(uint32_t parent, std::string_view name) {
  if (name.empty()) return parent;
  if (const uint32_t found = find(parent, name); found != kNone) return found;
  const auto node = static_cast<uint32_t>(nodes_.size());
  nodes_.push_back({.parent = parent, .name = std::string{name}});
  children_.emplace(Key{parent, nodes_.back().name}, node);
  return node;
}

uint32_t Names::add_directory_of(std::string_view path) {
  path.remove_suffix(last_component(path).size());
  if (path == last_directory_) return last_directory_node_;
  last_directory_ = path;
  last_directory_node_ = kRoot;
  for (size_t depth = 0; !path.empty() && depth < kDeepest; ++depth)
    last_directory_node_ = add(last_directory_node_, take_component(path));
  return last_directory_node_;
}

void Names::remove(uint32_t node) {
  if (find(nodes_[node].parent, nodes_[node].name) == node) children_.erase({nodes_[node].parent, nodes_[node].name});
  if (nodes_[node].file != kNone) return;
  last_directory_.clear();
  last_directory_node_ = kRoot;
}

bool Names::move(uint32_t node, uint32_t parent, std::string_view name) {
  size_t depth = 0;
  for (uint32_t above = parent; above != kNone; above = nodes_[above].parent) {
    if (above == node || ++depth > kDeepest) return false;
  }
  remove(node);
  nodes_[node].parent = parent;
  nodes_[node].name = name;
  children_.emplace(Key{parent, nodes_[node].name}, node);
  return true;
}

std::string Names::path_of(uint32_t node) const {
  std::vector<const std::string*> parts;
  size_t size = 0;
  for (; node != kRoot && parts.size() < kDeepest; node = nodes_[node].parent)
    size += parts.emplace_back(&nodes_[node].name)->size() + 1;
  std::string path;
  path.reserve(size);
  for (size_t index = parts.size(); index-- > 0;) path.append("/").append(*parts[index]);
  return path.empty() ? "/" : path;
}

}  // namespace sea::trace
