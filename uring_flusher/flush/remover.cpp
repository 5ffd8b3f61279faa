#include "uring_flusher/flush/remover.h"

#include "support/files.h"
#include "support/log.h"
#include "table/inode_map.h"
#include "uring_flusher/flush/snapshot.h"

namespace sea::mover {
namespace {

// A network file system keeps a removed file under such a name for as long as it is open.
bool is_lingering_name(const std::string& name) { return name.starts_with(".nfs") || name.starts_with(".fuse_hidden"); }

}  // namespace

bool has_tombstones_below(const view::Table& table, Ref<Entry> directory) {
  Ref<Entry> child = view::directory_of(table, directory).first_child;
  for (uint32_t left = view::directory_of(table, directory).children; child && left > 0;
       --left, child = table[child].next_sibling) {
    if (table[child].state.is_tombstone()) return true;
  }
  return false;
}

Task<Remover::Removal> Remover::remove_file(Handle<Entry> handle, const Placed& placed,
                                            const OpenDirectory& directory) {
  const Entry& entry = placed.entry;
  const At at = directory.at(placed.name);
  co_await refresh_names(context_.loop, directory);
  struct stat status {};
  const long found = co_await last_look(context_, at, status);
  const bool is_last_name = found == 0 && status.st_nlink == 1 && status.st_ino == entry.version.inode;
  if (Transaction tx{context_.table}; !is_last_name && tx.table().alive(handle)) view::note_losing_name(tx, handle.ref);
  if (found < 0) co_return Removal::of(found);
  const bool changed_by_job = entry.use.is_written() && !context_.recovering && entry.version.inode == status.st_ino;
  if (S_ISDIR(status.st_mode) || !(changed_by_job || temporaries_.accounts_for(handle, status)))
    co_return Removal{Removal::not_the_jobs};
  const long removed = co_await context_.loop.unlink(at);
  co_return Removal::of(removed, status.st_nlink == 1 ? Removal::removed_last_link : Removal::removed);
}

Task<Remover::Removal> Remover::remove_directory(At at) {
  // Long enough for a read of the mover's own, which may be what keeps a removed file open.
  constexpr int kMostAttempts = 20;
  Backoff backoff{2 * kMillisecond, 64 * kMillisecond};
  for (int attempt = 1;; ++attempt) {
    const long result = co_await context_.loop.unlink(at, AT_REMOVEDIR);
    if (result == -ENOTDIR) co_return Removal{Removal::not_the_jobs};
    // BeeGFS says so for a moment after a file in it has gone.
    if (result == -EBUSY && attempt < kMostAttempts) {
      co_await context_.loop.sleep(backoff.next_pause());
      continue;
    }
    if (result != -ENOTEMPTY && result != -EEXIST) co_return Removal::of(result);
    std::vector<std::string> names;
    const long listed = co_await context_.loop.call("list", [&]() -> long {
      names = list_directory(std::string{descriptor_path(at.dir).view()} + "/" + at.path);
      // It may stay, and its entry will not, so this is the last chance to sync what was removed from it.
      const Fd left{sys::open(at.dir, at.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
      const long synced = left ? sys::call(SYS_fsync, left.get()) : left.get();
      return cannot_sync_directory(static_cast<int>(-synced)) ? 0 : synced;
    });
    if (listed < 0) co_return Removal::of(listed);
    if (!std::ranges::all_of(names, is_lingering_name) || (names.empty() && attempt >= 3))
      co_return Removal{Removal::not_the_jobs};
    if (attempt == kMostAttempts) co_return Removal{Removal::failed, {-EBUSY, "remove", Reason::in_use}};
    co_await context_.loop.sleep(backoff.next_pause());
  }
}

Task<Failure> Remover::remove(Handle<Entry> handle, Nanoseconds until) {
  view::Table& table = context_.table;
  const KeyedSemaphore::Permit pass = co_await semaphore_.enter(handle.serial);
  const std::optional<Placed> before = read_entry(table, handle);
  if (!before || !before->entry.state.is_tombstone() || before->entry.hidden_at > until) co_return Failure{};
  context_.check_for_wipe();
  if (context_.has_lost_files()) co_return Failure{Reason::withheld, "remove", path_of(table, handle)};
  if (table.read([&] { return has_tombstones_below(table, handle.ref); })) co_return Failure{};
  // A copy that was on its way into it stops at its next chunk.
  for (Backoff backoff{kMillisecond, 5 * kMillisecond, 5 * kSecond};
       table.read([&] { return view::directory_of(table, handle.ref).temporaries > 0; });) {
    if (backoff.has_timed_out()) co_return Failure{Reason::in_use, "remove", path_of(table, handle)};
    co_await context_.loop.sleep(backoff.next_pause());
  }
  const OpenDirectory directory = co_await directories_.open(before->parent, Directories::Purpose::remove);
  if (directory.error && !directory.is_gone()) co_return directory.error;

  NameLock locked = co_await lock_name(context_, handle);
  const std::optional<Placed> placed = read_entry(table, handle);
  // The job may have made the name again, or even removed that too, which is then not yet due.
  if (!placed || !placed->entry.state.is_tombstone() || placed->entry.hidden_at != before->entry.hidden_at)
    co_return Failure{};
  const bool is_directory = placed->entry.on_base == Kind::directory || placed->entry.directory;
  Removal removal;
  if (directory.fd && is_directory) removal = co_await remove_directory(directory.at(placed->name));
  directories_.outdate(handle);
  if (directory.fd && !is_directory) removal = co_await remove_file(handle, *placed, directory);
  // Even a removal that seemed to fail, now or in an earlier try, may have been made.
  if (Transaction tx{table}; removal.outcome != Removal::not_the_jobs && table.alive(before->parent))
    directories_.note_change(tx, before->parent.ref);
  if (removal.outcome == Removal::failed) {
    directories_.close_all();
    co_return failure_at(table, removal.failure, handle);
  }
  const bool is_removed = removal.outcome == Removal::removed || removal.outcome == Removal::removed_last_link;
  if (removal.outcome == Removal::not_the_jobs && (placed->entry.is_preexisting() || context_.recovering)) {
    log::warn(printable(path_of(table, handle)) +
              " changed on the base after the job removed it, and so was left there");
  }

  Transaction tx{table};
  // The job sees nothing below a tombstone, so what is known there can go a little at a time.
  view::walk(tx, handle, [&](Ref<Entry> below) {
    if (below != handle.ref && !tx[below].directory) view::free_entry(tx, below);
  });
  locked.release(tx);
  if (!table.alive(handle)) co_return Failure{};
  const Ref<Entry> parent = tx[handle.ref].parent;
  if (removal.outcome == Removal::removed_last_link)
    view::release_inode(tx, {view::directory_of(table, parent).device, placed->entry.version.inode}, handle.ref);
  view::clear_children(tx, handle.ref);
  view::forget_base(tx, handle.ref);
  if (removal.outcome == Removal::not_the_jobs)
    tx.edit(handle.ref).checked_at = view::edit_directory(tx, parent).listed_at = 0;

  view::Report& report = table.header().report;
  if (is_removed && placed->entry.is_preexisting()) ++report.names_removed;
  if (is_removed && !is_directory && placed->entry.origin.is_created() && !placed->entry.use.is_written()) {
    ++report.files_sent_in_vain;
    report.bytes_sent_in_vain += std::max<int64_t>(placed->entry.version.size, 0);
  }
  if (tx[parent].state.is_tombstone()) view::post_event(tx, parent);
  co_return Failure{};
}

Task<Failure> Remover::remove_replaced(Handle<Entry> handle, Nanoseconds until) {
  view::Table& table = context_.table;
  const auto is_given_up = [&](const Entry& entry) {
    return entry.local && entry.on_base == Kind::file && !entry.change.in_doubt() && entry.hidden_at != 0 &&
           entry.hidden_at <= until &&
           (!entry.state.is_flushed() || table.read([&] { return table[entry.local].content.is_truncated(); }));
  };
  const std::optional<Placed> before = read_entry(table, handle);
  context_.check_for_wipe();
  if (!before || !is_given_up(before->entry) || context_.has_lost_files()) co_return Failure{};
  const OpenDirectory directory = co_await directories_.open(before->parent, Directories::Purpose::remove);
  NameLock locked = co_await lock_name(context_, handle);
  const std::optional<Placed> placed = read_entry(table, handle);
  if (!directory.fd || !placed || placed->parent != before->parent || !is_given_up(placed->entry))
    co_return directory.error;
  const Removal removal = co_await remove_file(handle, *placed, directory);
  const Failure failure = removal.outcome == Removal::failed ? failure_at(table, removal.failure, handle) : Failure{};

  Transaction tx{table};
  locked.release(tx);
  if (!table.alive(handle) || removal.outcome == Removal::not_the_jobs || !tx.reserve()) co_return failure;
  directories_.note_change(tx, before->parent.ref);
  if (failure) co_return failure;
  const view::Identity removed = view::identity_on_base(table, handle.ref);
  view::forget_base(tx, handle.ref);
  if (removal.outcome == Removal::removed_last_link)
    forget_replaced_inode(tx, handle.ref, removed, tx[tx[handle.ref].local].shown.inode);
  if (tx[handle.ref].local) view::post_event(tx, tx[handle.ref].local);
  co_return Failure{};
}

}  // namespace sea::mover
