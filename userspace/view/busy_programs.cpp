#include "view/busy_programs.h"

#include "support/fd.h"
#include "view/clients.h"
#include "view/watches.h"

namespace sea::view {
namespace {

bool may_be_executed(const TierPath& path) {
  struct stat status {};
  return sys::stat(AT_FDCWD, path.c_str(), status) == 0 && (status.st_mode & 0111) != 0;
}

// The kernel refuses a read lease while the file has a writer.
bool is_open_to_write(const TierPath& path) {
  const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC)};
  sys::fcntl(file.get(), F_SETSIG, SIGURG);  // an opener that breaks the lease would otherwise kill us with SIGIO
  const int result = sys::fcntl(file.get(), F_SETLEASE, F_RDLCK);
  if (result == 0) sys::fcntl(file.get(), F_SETLEASE, F_UNLCK);
  return result == -EAGAIN;
}

}  // namespace

bool is_running_program(Location& at, bool truncates) {
  if (at.node.kind != Kind::file || at.trailing_slash || at.read_only) return false;
  if (!at.node.local && is_watched(at)) return false;  // the base itself will say, and a watcher would hear the trial
  const bool could_be_running = at.table.read([&] {
    const Entry& entry = at.table[at.node.entry.ref];
    // A truncation replaces an evicted file with a local one.
    return at.node.local ? entry.state.is_flushed() : truncates && entry.origin.is_created() && !entry.use.is_opened();
  });
  if (!could_be_running || (at.node.local && !may_be_executed(tier_path(at)))) return false;
  const auto try_to_write = [](At path) -> long {
    const Fd file{sys::open(path.dir, path.path, O_WRONLY | O_NONBLOCK | O_CLOEXEC)};
    return file.get();
  };
  return on_base(at, try_to_write) == -ETXTBSY;
}

Result check_closed(Location& at) {
  Table& table = at.table;
  // A flush leaves a file clean unless it has a writer.
  const bool is_dirty = table.read([&] { return table.alive(at.node.local) && table[at.node.local.ref].is_dirty(); });
  if (at.node.kind != Kind::file || !is_dirty || !may_be_executed(tier_path(at))) return 0;
  // The mover itself writes to a file that it has moved, for as long as the old copy has holders.
  if (table.header().migrations_open == 0 && is_open_to_write(tier_path(at))) return -ETXTBSY;
  return ask(table, RequestType::flush_for_kernel, at.node.entry);  // the writer may have gone on since
}

}  // namespace sea::view
