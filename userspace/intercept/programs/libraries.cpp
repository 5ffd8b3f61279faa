#include "intercept/programs/libraries.h"

#include <span>

#include "table/walk.h"
#include "view/operations/attributes.h"
#include "view/pass_through.h"
#include "view/peers.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

constexpr int kDeepestNeed = 4;  // libraries can need each other

// Fills `found` with names at which the base lacks what the job sees, or which are links that may lead to such a name.
size_t find_unflushed(Table& table, std::string_view name, std::span<Handle<Entry>> found, bool with_links) {
  size_t count = 0;
  Transaction tx{table};
  walk(tx, {}, [&](Ref<Entry> ref) {
    const Entry& entry = tx[ref];
    const Local& local = tx[entry.local];
    if (count == found.size() || tx[entry.name] != name || local.kind == Kind::directory) return;
    if (entry.state.is_tombstone() || (entry.local && (local.is_dirty() || !entry.state.is_flushed())) ||
        (with_links && kind_in_view(table, entry) == Kind::symlink))
      found[count++] = table.handle(ref);
  });
  // flush_libraries() then also sends the links on the search path, and moves the working directory to the base.
  if (count > 0) ++tx.edit_state().library_changes;
  return count;
}

void flush_named(Table& table, std::string_view name, int depth);

void flush_needed(Location& object, int depth) {
  Table& table = object.table;
  const bool is_jobs =
      object.node.local || table.read([&] { return table[object.node.entry.ref].origin.is_created(); });
  if (object.node.kind != Kind::file || !is_jobs || depth == kDeepestNeed) return;
  Fd file;
  inspect(object,
          [&](At path) -> long { return (file = Fd{sys::open(path.dir, path.path, O_RDONLY | O_CLOEXEC)}).get(); });
  for_each_need(file.get(), [&](LoaderNeed need, std::string_view text) {
    if (need == LoaderNeed::library) return flush_named(table, text, depth + 1);
    BasePath origin{table, object.parent};
    if (origin.error() == 0) flush_search_path(table, text, origin.whole());
  });
}

// The loader itself reports a library that could not be flushed.
void flush_named(Table& table, std::string_view name, int depth) {
  constexpr int kMostRounds = 256;  // files that are being written stay dirty
  name = last_component(name);
  if (name.empty() || is_library_name(name) || starts_with(name, "ld-linux") || table.state().is_level()) return;
  std::array<Handle<Entry>, 32> found;
  size_t count = found.size();
  for (int round = 0; count == found.size() && round < kMostRounds; ++round) {
    count = find_unflushed(table, name, found, round == 0);
    for (const Handle<Entry> entry : std::span{found}.first(count)) {
      BasePath path{table, entry};
      if (path.error() != 0 || flush_for_kernel(table, path.whole(), Follow::yes, KernelAccess::to_read).error != 0)
        continue;
      with_location(table, path.at(), Follow::yes, [&](Location& at) { return flush_needed(at, depth), Result{}; });
    }
    if (count > 0) flush_libraries(table);
  }
}

// The loader remembers a missing directory only if its path is absolute. A relative one may start in a placeholder.
bool may_mislead_loader(Table& table, const PathText& directory) {
  if (directory.view()[0] == '/' ? sys::call(SYS_faccessat, AT_FDCWD, directory.c_str(), F_OK) == -ENOENT
                                 : directory.view().find("../") != std::string_view::npos)
    return true;
  if (!table.state().has_made_link) return false;
  const Location at{table, {AT_FDCWD, directory.c_str()}, Follow::yes};
  return at.has_followed_link() && (at.first_dirty || !at.kernel_agrees);
}

}  // namespace

void flush_search_path(Table& table, std::string_view list, std::string_view origin) {
  if (table.state().locals == 0 && !has_peers(table)) return;
  for_each_item(list, ":;", [&](std::string_view directory) {
    const Pooled<PathText> path;
    expand_origin(directory, origin, *path) << "/.";
    if (may_mislead_loader(table, *path)) flush_for_kernel(table, path->c_str(), Follow::yes, KernelAccess::path_only);
  });
}

void flush_library_named(Table& table, std::string_view name) { flush_named(table, name, 0); }

void flush_library_of_peers(Table& table, std::string_view list, std::string_view name) {
  if (!has_peers(table)) return;
  for_each_item(list, ":;", [&](std::string_view directory) {
    const Pooled<PathText> path;
    flush_for_kernel(table, (*path << directory << "/" << name).c_str(), Follow::yes, KernelAccess::to_read);
  });
}

void flush_needed_libraries(Location& object) { flush_needed(object, 0); }

}  // namespace sea::view
