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

int flush_file_for_kernel(Location& at, KernelAccess access) {
  Table& table = at.table;
  if (at.node.kind == Kind::none) {
    const bool tombstone = table.read([&] { return table.alive(at.node.entry) && table[at.node.entry.ref].removed; });
    if (tombstone) return ask(table, RequestType::clear, at.node.entry);
    return access == KernelAccess::to_write ? require_on_base(table, at.parent) : 0;
  }
  if (access == KernelAccess::to_write) return ask(table, RequestType::flush_and_evict, at.node.entry);
  if (!at.node.local) return at.node.kind == Kind::file ? note_opened(at, false) : 0;
  const bool behind = table.read([&] {
    return table[at.node.local.ref].dirty() || table[at.node.local.ref].narrowed || !table[at.node.entry.ref].published;
  });
  return behind ? ask(table, RequestType::flush_for_kernel, at.node.entry) : 0;
}

}  // namespace

int begin_pass_through(Table& table, std::string_view program) {
  const int32_t id = watchable_id(table);
  bool level = false;
  {
    Transaction tx{table};
    auto& unintercepted = table.header().unintercepted;
    State& state = tx.edit_state();
    state.pass_through_unsynced = true;
    level = (state.handed_over && state.unintercepted > 0) || state.phase == Phase::over;
    if (std::find(unintercepted.begin(), unintercepted.begin() + state.unintercepted, id) ==
        unintercepted.begin() + state.unintercepted) {
      const bool full = state.unintercepted == unintercepted.size();
      tx.edit_field(unintercepted[full ? 0 : state.unintercepted++]) = full ? -1 : id;
    }
  }
  const int error = level ? 0 : ask(table, RequestType::begin_pass_through, {}, 0, program);
  catch_up(table);
  // A file that is open and cannot move has been copied, and the mover watches for a clash.
  return error != 0 && error != -EBUSY ? error : settle_working_directory(table);
}

bool is_unintercepted(Table& table) {
  const int32_t id = watchable_id(table);
  const auto& unintercepted = table.header().unintercepted;
  return table.read([&] {
    const auto* end = unintercepted.begin() + std::min<size_t>(table.state().unintercepted, unintercepted.size());
    return std::any_of(unintercepted.begin(), end, [&](int32_t process) { return process == id || process < 0; });
  });
}

void end_pass_through(Table& table) { end_pass_through_for(table, watchable_id(table)); }

void end_pass_through_for(Table& table, int32_t id) {
  Transaction tx{table};
  auto& unintercepted = table.header().unintercepted;
  State& state = tx.edit_state();
  int32_t* slot = std::find(unintercepted.begin(), unintercepted.begin() + state.unintercepted, id);
  if (id < 0 || slot == unintercepted.begin() + state.unintercepted) return;
  tx.edit_field(*slot) = unintercepted[--state.unintercepted];
  state.distrust_before = tx.now();
}

int settle_working_directory(Table& table) {
  const Handle<Entry> directory = placeholder_entry(table, AT_FDCWD);
  if (!directory) return 0;
  if (const int error = require_on_base(table, directory)) return error;
  BasePath path{table, directory};
  // A directory that the job has removed, or may not enter, is no less usable for staying as it is.
  if (path.error() == 0) sys::call(SYS_chdir, path.whole());
  forget_working_directory();
  return 0;
}

int flush_for_kernel(Table& table, const char* path, Follow follow, KernelAccess access) {
  Handle<Entry> last_flushed;
  const long result = with_location(table, {AT_FDCWD, path}, follow, [&](Location& at) -> long {
    if (at.first_dirty && at.first_dirty != last_flushed) {
      const int error = ask(table, RequestType::flush_for_kernel, last_flushed = at.first_dirty);
      return error != 0 ? error : kRetry;
    }
    if (!at.kernel_agrees && path[0] != '/') {
      if (const int error = settle_working_directory(table)) return error;
    }
    if (!at.managed) return 0;
    const int error = access == KernelAccess::path_only ? 0 : flush_file_for_kernel(at, access);
    return error != 0 && error != -EBUSY ? error : 1;
  });
  return static_cast<int>(result);
}

[[gnu::hot]] int flush_libraries(Table& table) {
  const State& state = table.state();
  if (state.library_changes == 0) return 0;
  const int error =
      state.library_changes != state.library_changes_flushed ? ask(table, RequestType::flush_libraries) : 0;
  return error != 0 ? error : settle_working_directory(table);  // the loader's search path may be relative
}

}  // namespace sea::view
