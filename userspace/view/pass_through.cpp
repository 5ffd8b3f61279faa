#include "view/pass_through.h"

#include <algorithm>

#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/operations/create.h"
#include "view/operations/open.h"
#include "view/resolve/base_path.h"

namespace sea::view {
namespace {

// The supervisor can watch only processes that it knows by the same number.
int32_t watchable_id(const Table& table) {
  struct stat space {};
  const bool same =
      sys::stat(AT_FDCWD, "/proc/self/ns/pid", space, 0) == 0 && space.st_ino == table.settings().pid_namespace;
  return same ? sys::process_id() : -1;
}

int expose_file(Location& at, Exposure exposure) {
  Table& table = at.table;
  if (at.node.kind == Kind::none) {
    const bool tombstone = table.read([&] { return table.alive(at.node.entry) && table[at.node.entry.ref].removed; });
    if (tombstone) return ask(table, Request::clear, at.node.entry);
    return exposure == Exposure::to_write ? require_on_base(table, at.parent) : 0;
  }
  if (exposure == Exposure::to_write) return ask(table, Request::hand_over, at.node.entry);
  if (!at.node.local) return at.node.kind == Kind::file ? note_opened(at, false) : 0;
  const bool behind = table.read([&] {
    return table[at.node.local.ref].unsaved() || table[at.node.local.ref].narrowed ||
           !table[at.node.entry.ref].published;
  });
  return behind ? ask(table, Request::expose, at.node.entry) : 0;
}

}  // namespace

int step_aside(Table& table, std::string_view program) {
  const int32_t id = watchable_id(table);
  bool level = false;
  {
    Transaction tx{table};
    auto& visitors = table.header().visitors;
    State& state = tx.edit_state();
    state.visit_unsynced = true;
    level = (state.handed_over && state.visitors > 0) || state.phase == Phase::over;
    if (std::find(visitors.begin(), visitors.begin() + state.visitors, id) == visitors.begin() + state.visitors) {
      const bool full = state.visitors == visitors.size();
      tx.edit_field(visitors[full ? 0 : state.visitors++]) = full ? -1 : id;
    }
  }
  const int error = level ? 0 : ask(table, Request::step_aside, {}, 0, program);
  catch_up(table);
  // A file that is open and cannot move has been copied, and the mover watches for a clash.
  return error != 0 && error != -EBUSY ? error : settle_working_directory(table);
}

bool is_visitor(Table& table) {
  const int32_t id = watchable_id(table);
  const auto& visitors = table.header().visitors;
  return table.read([&] {
    const auto* end = visitors.begin() + std::min<size_t>(table.state().visitors, visitors.size());
    return std::any_of(visitors.begin(), end, [&](int32_t visitor) { return visitor == id || visitor < 0; });
  });
}

void step_back(Table& table) { end_visit(table, watchable_id(table)); }

void end_visit(Table& table, int32_t id) {
  Transaction tx{table};
  auto& visitors = table.header().visitors;
  State& state = tx.edit_state();
  int32_t* slot = std::find(visitors.begin(), visitors.begin() + state.visitors, id);
  if (id < 0 || slot == visitors.begin() + state.visitors) return;
  tx.edit_field(*slot) = visitors[--state.visitors];
  state.distrust_before = tx.now();
}

int settle_working_directory(Table& table) {
  const Handle<Entry> directory = stand_in_entry(table, AT_FDCWD);
  if (!directory) return 0;
  if (const int error = require_on_base(table, directory)) return error;
  BasePath path{table, directory};
  // A directory that the job has removed, or may not enter, is no less usable for staying as it is.
  if (path.error() == 0) sys::call(SYS_chdir, path.whole());
  forget_working_directory();
  return 0;
}

int expose(Table& table, const char* path, Follow follow, Exposure exposure) {
  Handle<Entry> last_exposed;
  const long result = with_location(table, {AT_FDCWD, path}, follow, [&](Location& at) -> long {
    if (at.first_unsaved && at.first_unsaved != last_exposed) {
      const int error = ask(table, Request::expose, last_exposed = at.first_unsaved);
      return error != 0 ? error : kRetry;
    }
    if (!at.kernel_agrees && path[0] != '/') {
      if (const int error = settle_working_directory(table)) return error;
    }
    if (!at.managed) return 0;
    const int error = exposure == Exposure::path_only ? 0 : expose_file(at, exposure);
    return error != 0 && error != -EBUSY ? error : 1;
  });
  return static_cast<int>(result);
}

[[gnu::hot]] int expose_libraries(Table& table) {
  const State& state = table.state();
  if (state.library_changes == 0) return 0;
  const int error = state.library_changes != state.library_changes_saved ? ask(table, Request::expose_libraries) : 0;
  return error != 0 ? error : settle_working_directory(table);  // the loader's search path may be relative
}

}  // namespace sea::view
