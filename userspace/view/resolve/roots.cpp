#include "view/resolve/roots.h"

#include "support/path.h"
#include "support/pooled.h"
#include "table/areas.h"
#include "table/transaction.h"
#include "view/resolve/metadata_cache.h"

namespace sea::view {
namespace {

// A container may have something else at a software tree's path.
std::span<const Base> visible_roots(const Table& table) {
  return table.is_in_container() ? roots_of(table).first(table.settings().base_count) : roots_of(table);
}

bool is_tree(const Table& table, const Base& root) {
  return &root - roots_of(table).data() >= table.settings().base_count;
}
bool is_retired(const Base& root) { return __atomic_load_n(&root.is_retired, __ATOMIC_ACQUIRE); }
Base& writable(Table& table, const Base& root) { return table.header().settings.bases[&root - roots_of(table).data()]; }

void retire(Table& table, const Base& tree) {
  Transaction tx{table};
  __atomic_store_n(&writable(table, tree).is_retired, true, __ATOMIC_RELEASE);
  tx.edit_state().distrust_before = tx.now();
}

// An upgrade may have removed a tree, or put a link to the new version in its place.
bool is_in_service(Table& table, const Base& root) {
  if (!is_tree(table, root)) return true;
  if (is_retired(root)) return false;
  const Nanoseconds now = sys::now();
  if (__atomic_load_n(&root.checked_at, __ATOMIC_RELAXED) >= now - kTrustFor) return true;
  const Pooled<PathText> path;
  struct stat status {};
  const int error = sys::stat(AT_FDCWD, (*path << table[root.path]).c_str(), status);
  if (error != 0 || !S_ISDIR(status.st_mode) || status.st_ino != root.inode) return retire(table, root), false;
  __atomic_store_n(&writable(table, root).checked_at, now, __ATOMIC_RELAXED);
  return true;
}

}  // namespace

const Base* base_holding(Table& table, std::string_view path) {
  for (const Base& root : visible_roots(table)) {
    if (is_within(path, table[root.path]) && is_in_service(table, root)) return &root;
  }
  return nullptr;
}

Handle<Entry> base_rooted_at(Table& table, std::string_view path) {
  for (const Base& root : visible_roots(table)) {
    if (root.path.size == path.size() && table[root.path] == path && is_in_service(table, root)) return root.root;
  }
  return {};
}

bool has_root_within(const Table& table, std::string_view path) {
  return std::ranges::any_of(visible_roots(table),
                             [&](const Base& root) { return !is_retired(root) && is_within(table[root.path], path); });
}

bool retire_trees_within(Table& table, std::string_view path) {
  bool has_retired = false;
  for (const Base& root : visible_roots(table)) {
    if (!is_tree(table, root) || is_retired(root) || !is_within(table[root.path], path)) continue;
    retire(table, root);
    has_retired = true;
  }
  return has_retired;
}

}  // namespace sea::view
