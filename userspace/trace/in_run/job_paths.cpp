#include "trace/in_run/job_paths.h"

#include <filesystem>

#include "support/container_paths.h"
#include "table/tier_directories.h"
#include "table/tree.h"
#include "view/resolve/mount.h"

namespace sea::trace {
namespace {

std::span<const view::Base> bases_in(const view::Table& table) {
  return std::span{table.settings().bases}.first(table.settings().base_count);
}

}  // namespace

void JobPaths::describe_run(Beginning& beginning) const {
  for (const std::string& directory : view::tier_directories(table_))
    beginning.tiers.push_back(std::filesystem::path{directory}.parent_path());
  for (std::string& base : beginning.bases) show_in_mount(base);
  for (Storage& storage : beginning.storage) show_in_mount(storage.path);
  show_in_mount(beginning.working_directory);
}

uint32_t JobPaths::place_of(std::string_view path) const {
  const view::Settings& settings = table_.settings();
  for (uint32_t tier = 0; tier < settings.tier_count; ++tier) {
    if (is_within(path_on_node(path), table_[settings.tiers[tier].path])) return kInFirstTier + tier;
  }
  const auto holds = [&](const view::Base& base) { return is_within(path, table_[base.path]); };
  return std::ranges::any_of(bases_in(table_), holds) ? kOnBase : kElsewhere;
}

// A placeholder is empty, so at most the start of the path is a tier's.
bool JobPaths::leave_tier(std::string& path) {
  const std::string_view real = path_on_node(path);
  std::string_view rest = after(real, table_.settings().tiers[place_of(real) - kInFirstTier].path.size);
  take_component(rest);
  take_component(rest);
  PathText shown;
  if (!view::path_in_view(table_, before(real, real.size() - rest.size()), shown) || shown.overflowed()) return false;
  path = std::string{shown.view()}.append(rest);
  return true;
}

// The view leaves to the kernel a path that only passes through a base, by "..", a link or a mount point.
bool JobPaths::is_views_to_serve(const std::string& path) {
  if (place_of(path) != kOnBase) return false;
  const std::string normal = std::filesystem::path{path}.lexically_normal();
  return std::ranges::any_of(bases_in(table_), [&](const view::Base& base) {
    return is_within(normal, table_[base.path]) && table_.read([&] {
      std::string_view rest = after(normal, base.path.size);
      view::Ref<view::Entry> at = base.root.ref;
      for (std::string_view name; at && !(name = take_component(rest)).empty();) {
        at = view::find(table_, at, name);
        if (table_[at].state.is_foreign() || view::kind_in_view(table_, table_[at]) == view::Kind::symlink)
          return false;
      }
      return true;
    });
  });
}

bool JobPaths::translate(Open& open) {
  const bool is_named_by_view = !open.real_path.empty();
  const std::string real = is_named_by_view ? open.real_path : open.path;
  open.place = place_of(real);
  if (open.place < kInFirstTier) {
    open.path = real;  // which has no link in it
  } else if (!is_named_by_view && !leave_tier(open.path)) {
    // The file has gone since, and its inode will have to tell which it was.
    const std::string_view directory = before(real, real.rfind('/'));
    if (!directory.ends_with(view::kFilesName) || (open.flags & Open::inherited) == 0) return false;
  } else if (is_named_by_view && (open.flags & Open::unnamed) != 0) {
    open.path = (std::filesystem::path{open.path} / "#").lexically_normal();  // the job named only its directory
  }
  if ((open.flags & Open::around_view) != 0 && !is_views_to_serve(open.path)) open.flags &= ~Open::around_view;
  return true;
}

bool JobPaths::translate(PathCall& call) {
  const bool has_second_path = call.kind != PathCall::symlink && !call.target.empty();
  if (place_of(call.path) >= kInFirstTier && !leave_tier(call.path)) return false;
  if (has_second_path && place_of(call.target) >= kInFirstTier && !leave_tier(call.target)) return false;
  call.around_view =
      call.around_view && (is_views_to_serve(call.path) || (has_second_path && is_views_to_serve(call.target)));
  return true;
}

bool JobPaths::translate(Event& event) {
  if (auto* open = std::get_if<Open>(&event)) return translate(*open);
  if (auto* call = std::get_if<PathCall>(&event)) return translate(*call);
  return true;
}

void JobPaths::show_in_mount(std::string& path) const {
  if (!view::has_mount(table_)) return;
  if (PathText shown{path}; view::show_in_mount(table_, shown) && !shown.overflowed()) path = shown.view();
}

void JobPaths::show_in_mount(Event& event) const {
  if (auto* open = std::get_if<Open>(&event)) show_in_mount(open->path);
  if (auto* call = std::get_if<PathCall>(&event)) {
    show_in_mount(call->path);
    if (call->kind != PathCall::symlink) show_in_mount(call->target);
  }
}

}  // namespace sea::trace
