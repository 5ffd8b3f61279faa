#include "table/areas.h"

#include "support/pooled.h"
#include "table/changes.h"
#include "table/rules.h"
#include "table/tree.h"

namespace sea::view {

const Base* root_on(const Table& table, uint64_t device) {
  const std::span<const Base> roots = roots_of(table);
  const auto found = std::ranges::find(roots, device, &Base::device);
  return found != roots.end() ? &*found : nullptr;
}

bool is_in_software_tree(const Table& table, Ref<Entry> entry) {
  const uint32_t bases = table.settings().base_count;
  return roots_of(table).size() > bases && base_of(table, entry) >= bases;
}

bool is_code_name(std::string_view name) {
  constexpr std::array<std::string_view, 15> kEndings{".py", ".pyc", ".pth",   ".rdb",  ".rdx", ".jl", ".ji", ".pm",
                                                      ".rb", ".jar", ".class", ".node", ".js",  ".m",  ".tcl"};
  return is_library_name(name) ||
         std::ranges::any_of(kEndings, [&](std::string_view ending) { return name.ends_with(ending); });
}

bool is_data_beside_software(const Table& table, const Entry& entry) {
  return is_in_software_tree(table, entry.parent) &&
         table.settings().bases[base_of(table, entry.parent)].may_hold_data && !is_code_name(table[entry.name]);
}

bool is_only_read(const Table& table, Ref<Entry> directory, std::string_view name) {
  if (is_in_software_tree(table, directory)) return true;
  if (table.settings().dot_files.size == 0) return false;
  const Pooled<PathText> path;
  path_of(table, directory, name, From::root, *path);
  return starts_with(path->view(), table[table.settings().dot_files]);
}

bool is_stable(const Table& table, Ref<Entry> directory, std::string_view name) {
  const Settings& settings = table.settings();
  if (settings.has_stable_rule) {
    // A rule that matches a name which nobody would write in a pattern is taken to match them all.
    constexpr std::string_view kAnyName = "\1";
    const Ref<Entry> entry = name.empty() ? Ref<Entry>{} : find(table, directory, name);
    if (decision_at(table, directory, name.empty() ? kAnyName : name).stable ||
        (table[entry].on_base == Kind::directory && decision_at(table, entry, kAnyName).stable))
      return true;
  }
  if (settings.stable_directories.size == 0) return false;
  const Pooled<PathText> path;
  path_of(table, directory, name, From::root, *path);
  for (std::string_view rest = table[settings.stable_directories]; !rest.empty();) {
    const std::string_view stable = before(rest, std::min(rest.find('\0'), rest.size() - 1));
    if (is_within(path->view(), stable)) return true;
    rest = after(rest, stable.size() + 1);
  }
  return false;
}

}  // namespace sea::view
