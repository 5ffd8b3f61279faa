#include "uring_flusher/flush/remover.h"

#include "support/files.h"
#include "support/log.h"
#include "table/inode_map.h"

namespace sea::mover {
namespace {

// The base has something there that the job did not remove.
constexpr long kNotTheJobs = -ENOTEMPTY;

// A network file system keeps a removed file under such a name for as long as it is open.
bool is_lingering_name(const std::string& name) { return name.starts_with(".nfs") || name.starts_with(".fuse_hidden"); }

}  // namespace

bool has_tombstones_below(const view::Table& table, Ref<Entry> directory) {
  Ref<Entry> child = view::directory_of(table, directory).first_child;
  for (uint32_t left = view::directory_of(table, directory).children; child && left > 0;
       --left, child = table[child].next_sibling) {
    if (table[child].removed) return true;
  }
  return false;
}

Task<long> Remover::remove_file(const Entry& entry, At at, bool& last_link) {
  struct stat status {};
  const long found = co_await context_.loop.stat(at, status);
  if (found < 0) co_return found;
  const view::Version version = view::Version::of(status);
  // While a rename is in doubt, the file there may be either of two. Recovery resolves that first.
  const bool changed_by_job = entry.written && !context_.recovering && entry.version.inode == version.inode;
  const bool same = entry.in_doubt || entry.version.matches(version) || changed_by_job;
  if (!same || S_ISDIR(status.st_mode)) co_return kNotTheJobs;
  last_link = status.st_nlink == 1;
  const long removed = co_await context_.loop.unlink(at);
  co_return removed;
}

Task<long> Remover::remove_directory(At at) {
  constexpr int kMostAttempts = 10;
  for (int attempt = 1;; ++attempt) {
    const long result = co_await context_.loop.unlink(at, AT_REMOVEDIR);
    if (result != -ENOTEMPTY && result != -EEXIST) co_return result == -ENOTDIR ? kNotTheJobs : result;
    const long others = co_await context_.loop.call("list", [&]() -> long {
      const auto names = list_directory(std::string{descriptor_path(at.dir).view()} + "/" + at.path);
      return std::all_of(names.begin(), names.end(), is_lingering_name) && (!names.empty() || attempt < 3) ? 0 : 1;
    });
    if (others != 0) co_return kNotTheJobs;
    if (attempt == kMostAttempts) co_return -EBUSY;
    co_await context_.loop.sleep(attempt * 2 * kMillisecond);
  }
}

Task<IoError> Remover::remove(Handle<Entry> handle) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await semaphore_.enter(handle.serial);
  const std::optional<Placed> before = read_entry(table, handle);
  if (!before || !before->entry.removed) co_return IoError{};
  if (check_for_wipe(context_)) co_return IoError{ECANCELED, "remove", path_of(table, handle)};
  if (table.read([&] { return has_tombstones_below(table, handle.ref); })) co_return IoError{};
  // A copy that was on its way into it stops at its next chunk.
  for (int wait = 0; table.read([&] { return view::directory_of(table, handle.ref).temporaries > 0; }); ++wait) {
    if (wait == 1000) co_return IoError{EBUSY, "remove", path_of(table, handle)};
    co_await context_.loop.sleep(5 * kMillisecond);
  }
  const OpenDirectory directory = co_await directories_.open(before->parent, Directories::Purpose::remove);
  if (directory.error && !directory.is_gone()) co_return directory.error;

  NameLock locked = co_await lock_name(context_, handle);
  const std::optional<Placed> placed = read_entry(table, handle);
  // The job may have made the name again, or even removed that too, which is then not yet due.
  if (!placed || !placed->entry.removed || placed->entry.hidden_at != before->entry.hidden_at) co_return IoError{};
  const bool is_directory = placed->entry.on_base == Kind::directory || placed->entry.directory;
  bool last_link = false;
  long result = -ENOENT;
  if (directory.fd && is_directory) result = co_await remove_directory(directory.at(placed->name));
  if (directory.fd && !is_directory)
    result = co_await remove_file(placed->entry, directory.at(placed->name), last_link);
  if (result < 0 && result != -ENOENT && result != kNotTheJobs) {
    directories_.close_all();
    co_return error_at(table, result, "remove", handle);
  }
  if (result == kNotTheJobs && placed->entry.precious()) {
    log::warn(printable(path_of(table, handle)) +
              " changed on the base after the job removed it, and so was left there");
  }

  Transaction tx{table};
  locked.release(tx);
  if (!table.alive(handle)) co_return IoError{};
  const Ref<Entry> parent = tx[handle.ref].parent;
  if (last_link) view::remove_mapping(tx, {view::directory_of(table, parent).device, placed->entry.version.inode});
  view::clear_children(tx, handle.ref);
  view::forget_base(tx, handle.ref);
  if (result == kNotTheJobs) tx.edit(handle.ref).checked_at = view::edit_directory(tx, parent).listed_at = 0;
  if (result == 0) directories_.note_change(tx, parent);
  if (result == 0 && placed->entry.precious()) ++table.header().report.names_removed;
  if (tx[parent].removed) view::post_event(tx, parent);
  co_return IoError{};
}

}  // namespace sea::mover
