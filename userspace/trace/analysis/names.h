// The names that a trace's files have at some moment, as a tree, so that renaming a directory is one change.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>

#include "support/path.h"
#include "trace/analysis/analysis.h"

namespace sea::trace {

class Names {
 public:
  static constexpr uint32_t kRoot = 0;

  struct Node {
    uint32_t parent = kNone;
    uint32_t file = kNone;       // for the user of this class
    uint32_t directory = kNone;  // the same
    bool made_by_job = false;    // the same
    std::string name;
  };

  Names() { nodes_.emplace_back(); }

  Node& operator[](uint32_t node) { return nodes_[node]; }
  [[nodiscard]] uint32_t find(uint32_t parent, std::string_view name) const;
  // Each adds whatever is missing on the way.
  uint32_t add(uint32_t parent, std::string_view name);
  uint32_t add_directory_of(std::string_view path);
  uint32_t add(std::string_view path) { return add(add_directory_of(path), last_component(path)); }

  // A node that is removed keeps its last path.
  void remove(uint32_t node);
  // False, with nothing done, if that would put it inside itself. The place must be free.
  bool move(uint32_t node, uint32_t parent, std::string_view name);
  [[nodiscard]] std::string path_of(uint32_t node) const;

 private:
  struct Key {
    uint32_t parent;
    std::string_view name;  // the node's own
    bool operator==(const Key&) const = default;
  };
  struct Hash {
    size_t operator()(const Key& key) const noexcept { return hash_bytes(key.name, key.parent); }
  };

  std::deque<Node> nodes_;
  std::unordered_map<Key, uint32_t, Hash> children_;
  std::string last_directory_;
  uint32_t last_directory_node_ = kRoot;
};

}  // namespace sea::trace
