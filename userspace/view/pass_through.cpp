#include "view/pass_through.h"

#include <algorithm>

#include "view/clients.h"
#include "view/migration/descriptor_swap.h"
#include "view/migration/descriptors.h"
#include "view/migration/locks.h"
#include "view/operations/create.h"
#include "view/operations/open.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"
#include "view/thread_numbers.h"

namespace sea::view {
namespace {

std::optional<int32_t> watchable_id(Table& table) {
  const int32_t id = sys::namespace_at("/proc/self/ns/pid") != 0 ? process_on_node(table) : 0;
  return id != 0 ? std::optional{id} : std::nullopt;
}

Ref<Unintercepted> find_unintercepted(const Table& table, int32_t process) {
  Ref<Unintercepted> at = table.state().unintercepted;
  for (int step = 0; at && table[at].process != process && step < kLongestChain; ++step) at = table[at].next;
  return at;
}

Result flush_file_for_kernel(Location& at, KernelAccess access) {
  Table& table = at.table;
  if (at.is_remote() || (access == KernelAccess::to_write && at.node.kind != Kind::directory)) {
    if (const Result error = hold(at, at.node.kind == Kind::none ? Purpose::create : Purpose::change)) return error;
  }
  if (at.node.kind == Kind::none) {
    const bool tombstone =
        table.read([&] { return table.alive(at.node.entry) && table[at.node.entry.ref].state.is_tombstone(); });
    if (tombstone) return ask(table, RequestType::clear, at.node.entry);
    return access == KernelAccess::to_write ? require_on_base(table, at.parent) : 0;
  }
  if (access == KernelAccess::to_write) {
    const Reply reply = flush_and_evict(table, at.node.entry);
    return reply.stays_local ? 0 : reply.error;
  }
  if (!at.node.local) return at.node.kind == Kind::file ? note_opened(at, false) : 0;
  const bool behind = table.read([&] {
    return table[at.node.local.ref].is_dirty() || table[at.node.local.ref].flushes.is_lossy() ||
           !table[at.node.entry.ref].state.is_flushed();
  });
  return behind ? ask(table, RequestType::flush_for_kernel, at.node.entry) : 0;
}

}  // namespace

void add_unintercepted(Transaction& tx, std::optional<int32_t> process) {
  State& state = tx.edit_state();
  state.pass_through_unsynced = true;
  if (!process || !tx.reserve()) {
    state.passes_through_for_good = true;
  } else if (!find_unintercepted(tx.table(), *process)) {
    const Ref<Unintercepted> added = tx.allocate<Unintercepted>();
    tx.edit(added) = {std::exchange(state.unintercepted, added), *process};
  }
}

int begin_pass_through(Table& table, std::string_view program) {
  const std::optional<int32_t> id = watchable_id(table);
  std::optional<RequestType> request;
  {
    Transaction tx{table};
    const State& state = table.state();
    if (state.phase != Phase::over)
      request = state.is_level() && state.passes_through() ? RequestType::name_unintercepted
                                                           : RequestType::begin_pass_through;
    // A second process must not take the base for level while the first is still waiting for that.
    if (!state.passes_through()) ++tx.edit_state().local_changes;
    add_unintercepted(tx, id);
  }
  const Reply reply = request ? send_request(table, {*request}, program) : Reply{};
  catch_up(table);
  // A file that is open and cannot move has been copied, and the mover watches for a clash.
  if (reply.error != 0 && !reply.stays_local) return reply.error;
  if (const int error = request ? flush_peers(table, true) : 0) return error;
  for_each_descriptor([&](int fd) { settle_descriptor(table, fd); });
  return settle_working_directory(table);
}

bool is_unintercepted(Table& table) {
  const std::optional<int32_t> id = watchable_id(table);
  return table.read([&] { return table.state().passes_through_for_good || (id && find_unintercepted(table, *id)); });
}

void end_pass_through(Table& table) {
  if (const std::optional<int32_t> id = watchable_id(table)) end_pass_through_for(table, *id);
}

void end_pass_through_for(Table& table, int32_t id) {
  Transaction tx{table};
  const Ref<Unintercepted> ended = find_unintercepted(table, id);
  if (!ended) return;
  // The first record's process takes the place of the one that has ended.
  State& state = tx.edit_state();
  const Ref<Unintercepted> first = std::exchange(state.unintercepted, tx[state.unintercepted].next);
  tx.edit(ended).process = tx[first].process;
  tx.release(first);
  state.distrust_before = tx.now();
}

void note_inherited_files(Table& table, FunctionRef<void(std::string_view)> visit) {
  for_each_descriptor([&](int fd) {
    const Pooled<PathText> path;
    path->resize(
        std::max(sys::readlink(AT_FDCWD, descriptor_path(fd).c_str(), path->data(), PathText::capacity()), 0L));
    if (!starts_with(path->view(), "/")) return;
    const bool writes = (sys::fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    with_location(table, {AT_FDCWD, path->c_str()}, Follow::no, [&](Location& at) -> Result {
      if (at.managed) visit(path->view());
      if (!at.managed || at.node.kind != Kind::file || at.node.local) return 0;
      if (const Result error = writes ? leave_to_base(at) : 0) return error;
      return note_opened(at, writes);
    });
  });
}

int settle_descriptor(Table& table, int fd) {
  const Handle<Entry> directory = placeholder_entry(table, fd);
  struct stat status {};
  if (!directory || sys::fstat(fd, status) != 0 || holds_locks(Identity::of(status))) return 0;
  if (const int error = require_on_base(table, directory)) return error;
  const BasePath path{table, directory};
  if (path.error() != 0) return 0;
  const Fd real{sys::open(path.at().dir, path.at().path, (sys::fcntl(fd, F_GETFL) & O_PATH) | O_DIRECTORY | O_CLOEXEC)};
  if (!real) return 0;
  sys::seek(real.get(), sys::seek(fd, 0, SEEK_CUR), SEEK_SET);  // where a listing has got to
  sys::call(SYS_dup3, real.get(), fd, (sys::fcntl(fd, F_GETFD) & FD_CLOEXEC) != 0 ? O_CLOEXEC : 0);
  return 0;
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

KernelFlush flush_for_kernel(Table& table, const char* path, Follow follow, KernelAccess access) {
  Handle<Entry> last_flushed;
  bool is_managed = false;
  const long result = with_location(table, {AT_FDCWD, path}, follow, [&](Location& at) -> Result {
    if (at.first_dirty && at.first_dirty != last_flushed) {
      const int error = ask(table, RequestType::flush_for_kernel, last_flushed = at.first_dirty);
      return error != 0 ? error : kRetry;
    }
    if ((!at.kernel_agrees && path[0] != '/') || at.placeholder_link == AT_FDCWD) {
      if (const int error = settle_working_directory(table)) return error;
    }
    if (at.placeholder_link.value_or(AT_FDCWD) != AT_FDCWD) {
      if (const int error = settle_descriptor(table, *at.placeholder_link)) return error;
    }
    is_managed = at.managed;
    return is_managed && access != KernelAccess::path_only ? flush_file_for_kernel(at, access) : 0;
  });
  return {static_cast<int>(result), is_managed};
}

void notice_write(Table& table, const char* path) {
  Location at{table, {AT_FDCWD, path}, Follow::never, true};
  if (at.error == 0 && at.managed && at.node.kind == Kind::file && !at.node.local) note_opened(at, true);
}

int flush_libraries(Table& table) {
  const State& state = table.state();
  const bool is_behind = state.library_changes != state.library_changes_flushed || state.has_unflushed_old_links();
  if (const int error = is_behind ? ask(table, RequestType::flush_libraries) : 0) return error;
  return state.library_changes != 0 ? settle_working_directory(table) : 0;  // the loader's search path may be relative
}

}  // namespace sea::view
