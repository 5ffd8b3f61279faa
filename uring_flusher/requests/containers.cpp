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

struct Bind {
  std::string shown;
  std::string real;
  bool read_only;
};

// A path, and the mounts below it.
std::vector<std::string> mounts_from(const std::vector<Mount>& mounts, const std::string& top) {
  std::vector<std::string> paths{top};
  for (const Mount& mount : mounts) {
    if (is_within(mount.path, top) && mount.path != top) paths.push_back(mount.path);
  }
  return paths;
}

// Each path at which the container has the base or a part of it, with the base's own first.
std::vector<Bind> names_of(const std::string& base, const Mount& home, const std::vector<Mount>& inside) {
  const std::string place = place_of(home, base);
  std::vector<Bind> names{{base, base, false}};
  for (const Mount& mount : inside) {
    const std::string root = unless_root(mount.root);
    if (mount.device != home.device || (!is_within(root, place) && !is_within(place, root))) continue;
    const bool is_part = is_within(root, place);
    const std::string shown = is_part ? mount.path : unless_root(mount.path) + place.substr(root.size());
    const std::string real = is_part ? base + root.substr(place.size()) : base;
    if (shown != real && mount_holding(inside, shown) == &mount) names.push_back({shown, real, false});
  }
  return names;
}

// Adds each mount by which the container reaches the base to `binds`. Returns what is wrong, or nothing.
std::string find_binds(const std::string& base, const std::vector<Mount>& outside, const std::vector<Mount>& inside,
                       std::vector<Bind>& binds) {
  const Mount* home = mount_holding(outside, base);
  if (home == nullptr || mount_holding(inside, base) == nullptr) return "the mounts cannot be read";
  // The view takes all that is below such a path for the base's, and reaches it by the base's own path.
  for (const Bind& name : names_of(base, *home, inside)) {
    for (const std::string& path : mounts_from(inside, name.shown)) {
      const std::string meant = name.real + path.substr(name.shown.size());
      const Mount& ours = *mount_holding(outside, meant);
      const Mount& theirs = *mount_holding(inside, path);
      if (theirs.device != ours.device || place_of(theirs, path) != place_of(ours, meant))
        return "it has something else mounted at " + printable(path);
      if (&ours == home) binds.push_back({path, meant, theirs.read_only && !ours.read_only});
    }
    for (const std::string& path : mounts_from(inside, name.real)) {
      const std::string shown = name.shown + path.substr(name.real.size());
      if (mount_holding(inside, path)->read_only && !mount_holding(inside, shown)->read_only)
        return "it may write to " + printable(shown) + ", and not to the same files as " + printable(path);
    }
  }
  return {};
}

// With a PID namespace, the engine may put a small init of its own in between. That init has the engine's name until
// just after it has started the program.
bool is_first_program(pid_t process, pid_t engine) {
  const auto status_of = [](pid_t each) { return read_task_status(proc_path(each)).value_or(TaskStatus{}); };
  const pid_t parent = status_of(process).parent;
  const TaskStatus above = status_of(parent);
  return parent == engine || (above.parent == engine && (above.name == "appinit" || above.name == "sinit" ||
                                                         above.name == status_of(engine).name));
}

}  // namespace

std::string enter_container(view::Table& table, const view::Request& request) {
  const pid_t engine = request.engine;
  const pid_t process = request.process;
  const view::Settings& settings = table.settings();
  const uint64_t space = sys::namespace_at(proc_path(process, "/ns/mnt").c_str());
  const std::vector<Mount> outside = mounts();
  const std::vector<Mount> inside = mounts(proc_path(process));
  std::string objection;
  if (!is_first_program(process, engine)) objection = "Sea cannot see into its first program";
  if (settings.mount.size != 0) objection = "the run has a mount directory";
  std::vector<Bind> found;
  for (size_t base = 0; base < settings.base_count && objection.empty(); ++base)
    objection = find_binds(std::string{table[settings.bases[base].path]}, outside, inside, found);
  const bool has_other_paths = std::ranges::any_of(found, [](const Bind& bind) { return bind.shown != bind.real; });
  const bool has_read_only = std::ranges::any_of(found, &Bind::read_only);
  std::string binds;
  if (found.size() > settings.base_count || has_read_only) {
    for (const Bind& bind : found)
      binds += (bind.read_only ? "ro" : "rw") + ('\0' + bind.shown) + '\0' + bind.real + '\0';
  }
  // Only the mover changes these, so it needs no lock to read them.
  auto& containers = table.header().containers;
  auto* slot = std::ranges::find(containers, space, &view::Container::mount_namespace);
  if (slot == containers.end())
    slot = std::ranges::find_if(
        containers, [](const view::Container& each) { return each.engine == 0 || !is_running(each.engine); });
  if (slot == containers.end()) return "more than " + counted(containers.size(), "container") + " are running";
  const view::Bytes stored = table[slot->binds] == binds ? slot->binds : table.store_for_good(binds);
  if (stored.size != binds.size()) objection = "the first tier is full";
  Transaction{table}.edit_field(*slot) = {
      space, engine, objection.empty(), request.loads_library, has_other_paths, has_read_only, stored};
  ++table.header().containers_entered;
  if (objection.empty()) view::end_pass_through_for(table, engine);
  return objection;
}

}  // namespace sea::mover
