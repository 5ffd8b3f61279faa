#include "view/resolve/base_path.h"

#include "table/tree.h"

namespace sea::view {
namespace {

// Leaves room for a last name, and for whole() to put a descriptor's path in front.
constexpr size_t kLongestPiece = PATH_MAX - 2 * NAME_MAX - 64;

size_t depth_of(const Table& table, Ref<Entry> entry) {
  size_t depth = 0;
  for (; table[entry].parent && depth < kLongestChain; entry = table[entry].parent) ++depth;
  return depth;
}

Ref<Entry> ancestor_of(const Table& table, Ref<Entry> entry, size_t levels) {
  for (; levels > 0; --levels) entry = table[entry].parent;
  return entry;
}

}  // namespace

BasePath::BasePath(Table& table, Handle<Entry> entry, std::string_view name) {
  const bool alive = table.read([&] {
    path_of(table, entry.ref, name, From::root, text_);
    return table.alive(entry);
  });
  if (!alive) {
    error_ = -ENOENT;
  } else if (text_.overflowed()) {
    build_in_pieces(table, entry, name);
  }
}

void BasePath::build_in_pieces(Table& table, Handle<Entry> entry, std::string_view name) {
  text_.clear();
  for (size_t levels = table.read([&] { return depth_of(table, entry.ref); }) + 1; levels-- > 0;) {
    if (text_.size() > kLongestPiece) {
      ancestor_ = Fd{sys::open(at().dir, at().path, O_PATH | O_DIRECTORY | O_CLOEXEC)};
      if (!ancestor_) {
        error_ = ancestor_.get();
        return;
      }
      text_.clear();
    }
    if (text_.size() > 0) text_ << "/";
    const size_t start = text_.size();
    table.read([&] {
      text_.resize(start);
      text_ << table[table[ancestor_of(table, entry.ref, levels)].name];
      return 0;
    });
  }
  if (!name.empty()) text_ << "/" << name;
  if (text_.overflowed()) error_ = -ENAMETOOLONG;
}

const char* BasePath::whole() {
  if (ancestor_ && text_.view()[0] != '/') {
    auto prefix = descriptor_path(ancestor_.get());
    prefix << "/";
    const size_t size = text_.size();
    std::memmove(text_.data() + prefix.size(), text_.data(), size);
    std::memcpy(text_.data(), prefix.c_str(), prefix.size());
    text_.resize(size + prefix.size());
  }
  return text_.c_str();
}

}  // namespace sea::view
