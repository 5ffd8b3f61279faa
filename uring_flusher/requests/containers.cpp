#include "uring_flusher/requests/containers.h"

#include "support/mounts.h"
#include "support/processes.h"
#include "view/pass_through.h"

namespace sea::mover {
namespace {

std::string unless_root(const std::string& path) { return path == "/" ? "" : path; }

// Where a path is within its file system.
std::string place_of(const Mount& mount, const std::string& path) {
  return unless_root(mount.root) + path.substr(unless_root(mount.path).size());
}

// Adds each other path of a base to `binds`. Returns what is wrong, or nothing.
std::string find_binds(const std::string& base, const std::vector<Mount>& outside, const std::vector<Mount>& inside,
                       std::string& binds) {
  const Mount* home = mount_holding(outside, base);
  if (home == nullptr) return "this node's mounts cannot be read";
  const std::string place = place_of(*home, base);
  std::vector<std::pair<std::string, std::string>> names{{base, base}};  // shown, and real
  for (const Mount& mount : inside) {
    const std::string root = unless_root(mount.root);
    if (mount.device != home->device || (!is_within(root, place) && !is_within(place, root))) continue;
    const bool is_part = is_within(root, place);
    const std::string shown = is_part ? mount.path : unless_root(mount.path) + place.substr(root.size());
    const std::string real = is_part ? base + root.substr(place.size()) : base;
    if (shown == real || mount_holding(inside, shown) != &mount) continue;
    names.emplace_back(shown, real);
    binds.append(mount.read_only ? "ro" : "rw")
        .append(1, '\0')
        .append(shown)
        .append(1, '\0')
        .append(real)
        .append(1, '\0');
  }
  // The view takes all that is below such a path for the base's, and reaches it by the base's own path.
  for (const auto& [shown, real] : names) {
    std::vector<std::string> paths{shown};
    for (const Mount& mount : inside) {
      if (is_within(mount.path, shown)) paths.push_back(mount.path);
    }
    for (const std::string& path : paths) {
      const std::string meant = real + path.substr(shown.size());
      const Mount* ours = mount_holding(outside, meant);
      const Mount* theirs = mount_holding(inside, path);
      const Mount* top = mount_holding(inside, shown);
      if (theirs == nullptr || theirs->device != ours->device || place_of(*theirs, path) != place_of(*ours, meant) ||
          (ours == home && theirs->read_only != (shown == real ? home : top)->read_only))
        return "it has something else, or something read-only, mounted at " + printable(path);
    }
  }
  return {};
}

}  // namespace

std::string enter_container(view::Table& table, pid_t engine, pid_t process) {
  const view::Settings& settings = table.settings();
  struct stat space {};
  sys::stat(AT_FDCWD, proc_path(process, "/ns/mnt").c_str(), space, 0);
  const std::vector<Mount> outside = mounts();
  const std::vector<Mount> inside = mounts(proc_path(process));
  std::string objection;
  if (read_task_status(proc_path(process)).value_or(TaskStatus{}).parent != engine)
    objection = "Sea cannot see into its first program";
  if (settings.mount.size != 0) objection = "the run has a mount directory";
  std::string binds;
  for (size_t base = 0; base < settings.base_count && objection.empty(); ++base)
    objection = find_binds(std::string{table[settings.bases[base].path]}, outside, inside, binds);
  // Only the mover changes these, so it needs no lock to read them.
  auto& containers = table.header().containers;
  auto* slot = std::ranges::find(containers, space.st_ino, &view::Container::mount_namespace);
  if (slot == containers.end())
    slot = std::ranges::find_if(
        containers, [](const view::Container& each) { return each.engine == 0 || !is_running(each.engine); });
  if (slot == containers.end()) return "more than " + counted(containers.size(), "container") + " are running";
  const view::Bytes stored = table[slot->binds] == binds ? slot->binds : table.store_for_good(binds);
  if (stored.size != binds.size()) objection = "the first tier is full";
  Transaction{table}.edit_field(*slot) = {space.st_ino, engine, objection.empty(), stored};
  ++table.header().containers_entered;
  if (objection.empty()) view::end_pass_through_for(table, engine);
  return objection;
}

}  // namespace sea::mover
