#include "peers/table_paths.h"

#include "support/pooled.h"

namespace sea::peers {
namespace {

const view::Base& take_base(const view::Table& table, std::string_view& path) {
  return table.settings().bases[take_number(path) % table.settings().base_count];
}

}  // namespace

Handle<Entry> entry_at(view::Table& table, const std::string& path) {
  std::string_view rest = path;
  const view::Base& base = take_base(table, rest);
  return entry_below(table, base, rest);
}

Handle<Entry> entry_below(view::Table& table, const view::Base& root, std::string_view names) {
  return table.read([&] {
    std::string_view rest = names;
    Handle<Entry> entry = root.root;
    for (std::string_view name = take_component(rest); !name.empty(); name = take_component(rest)) {
      if (!view::is_live_directory(table, entry)) return Handle<Entry>{};
      entry = table.handle(view::find(table, entry.ref, name));
    }
    return entry;
  });
}

Handle<Entry> directory_at(view::Table& table, const std::string& path) {
  const Handle<Entry> entry = entry_at(table, path);
  return table.read([&] { return view::is_live_directory(table, entry); }) ? entry : Handle<Entry>{};
}

std::string path_of(view::Table& table, Handle<Entry> directory) {
  const Pooled<PathText> below;
  return table.read([&] {
    if (!view::is_live_directory(table, directory)) return std::string{};
    view::path_of(table, directory.ref, {}, view::From::base, *below);
    const std::string base = std::to_string(view::base_of(table, directory.ref));
    return below->overflowed() ? "" : below->size() == 0 ? base : base + '/' + below->c_str();
  });
}

std::string absolute_path(const view::Table& table, const std::string& path) {
  std::string_view rest = path;
  std::string whole{table[take_base(table, rest).path]};
  return whole.append(rest);
}

long at_name(view::Table& table, const std::string& path, FunctionRef<view::Result(view::Location&)> use) {
  const Handle<Entry> parent = directory_at(table, directory_of(path));
  const std::string whole = absolute_path(table, path);
  return view::with_location(table, {AT_FDCWD, whole.c_str()}, view::Follow::never,
                             [&](view::Location& at) { return parent && at.parent == parent ? use(at) : -ENOENT; });
}

}  // namespace sea::peers
