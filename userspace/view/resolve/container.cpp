#include "view/resolve/container.h"

#include "support/container_paths.h"
#include "view/clients.h"
#include "view/pass_through.h"
#include "view/thread_numbers.h"
#include "view/watches.h"

namespace sea::view {
namespace {

constinit Container joined{};

Container recorded(Table& table, uint64_t mount_namespace) {
  return table.read([&] {
    for (const Container& each : table.header().containers) {
      if (each.mount_namespace == mount_namespace) return each;
    }
    return Container{};
  });
}

std::string_view take_text(std::string_view& texts) {
  const std::string_view text = before(texts, std::min(texts.find('\0'), texts.size()));
  texts = after(texts, std::min(text.size() + 1, texts.size()));
  return text;
}

Bind take_bind(std::string_view& texts) {
  const bool read_only = take_text(texts) == "ro";
  return {take_text(texts), take_text(texts), read_only};
}

// A bind of a single file leads to one inode of the base, so that file is never cached or replaced by a flush.
bool leave_bound_files_to_base(Table& table) {
  for (std::string_view texts = table[joined.binds]; !texts.empty();) {
    const long result = with_location(table, {AT_FDCWD, take_bind(texts).real.data()}, Follow::no, [](Location& at) {
      return at.managed && at.node.kind == Kind::file ? watch(at, Watch::lasting, [](const char*) { return 0L; })
                                                      : Result{0};
    });
    if (result != 0) return false;
  }
  return true;
}

}  // namespace

bool find_container(Table& table, const char* engine, bool has_library) {
  if (engine == nullptr && table.header().containers_entered == 0) return true;
  if (!is_in_nodes_namespace(table)) table.share_among_namespaces();
  const uint64_t mount_namespace = sys::namespace_at("/proc/self/ns/mnt");
  Container found = recorded(table, mount_namespace);
  bool is_first = false;
  if (engine != nullptr) {
    if (sys::call(SYS_geteuid) != table.settings().user) return false;
    std::string_view digits = engine;
    const auto process = static_cast<int32_t>(take_number(digits));
    // A namespace's number is given out again once its container has ended.
    is_first = found.engine != process;
    if (is_first) {
      send_request(table, {.type = RequestType::enter_container,
                           .engine = process,
                           .loads_library = has_library,
                           .process = process_on_node(table)});
    }
    found = recorded(table, mount_namespace);
    if (found.engine != process) return false;
  }
  joined = found;
  if (is_first && found.is_entered && !leave_bound_files_to_base(table)) begin_pass_through(table, "a container");
  return found.engine == 0 || found.is_entered;
}

const Container* own_container() { return joined.engine != 0 ? &joined : nullptr; }

std::string_view library_for_children(const Table& table) {
  if (!table.is_in_container()) return table[table.settings().library];
  return joined.loads_library ? kContainerLibrary : "";
}

const char* loader_for_children(const Table& table) {
  return (table.is_in_container() ? kContainerLoader : table[table.settings().loader]).data();
}

std::optional<Bind> bind_holding(const Table& table, std::string_view path) {
  std::optional<Bind> deepest;
  for (std::string_view texts = table[joined.binds]; !texts.empty();) {
    const Bind bind = take_bind(texts);
    if (is_within(path, bind.shown) && (!deepest || bind.shown.size() > deepest->shown.size())) deepest = bind;
  }
  return deepest;
}

bool holds_source_of_bind(Table& table, std::string_view path) {
  for (const Container& slot : table.header().containers) {
    const Container each = table.read([&] { return slot; });
    for (std::string_view texts = each.is_entered ? table[each.binds] : ""; !texts.empty();) {
      if (is_within(take_bind(texts).real, path) &&
          (!is_in_nodes_namespace(table) || sys::call(SYS_kill, each.engine, 0) != -ESRCH))
        return true;
    }
  }
  return false;
}

bool is_read_only_in_container(const Table& table, std::string_view path) {
  return bind_holding(table, path).value_or(Bind{}).read_only;
}

}  // namespace sea::view
