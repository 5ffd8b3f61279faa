#include "uring_flusher/flush/in_place_files.h"

#include "view/resolve/metadata_cache.h"

#include "support/files.h"
#include "support/log.h"

namespace sea::mover {
namespace {

bool is_being_written(const HolderMap& holders, const struct stat& status) {
  const std::vector<Holder>& found = holders_of(holders, key_of(view::Identity::of(status)));
  return std::any_of(found.begin(), found.end(), [](const Holder& holder) { return holder.writes; });
}

}  // namespace

void InPlaceFiles::name_changed(Transaction& tx, Handle<Entry> entry) {
  if (context_.table.alive(entry) && tx[entry.ref].use.is_unsynced()) unsynced_.emplace(entry.serial, entry);
}

// The order is: take the mark off, look for writers, sync. The job marks a file after opening it, so any write
// is covered by this sync or leaves a mark for the next.
Task<Failure> InPlaceFiles::sync(Nanoseconds as_of) {
  view::Table& table = context_.table;
  as_of = std::min(as_of, sys::now());
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter();
  if (as_of < synced_as_of_) co_return Failure{};
  const Nanoseconds started = sys::now();

  events_.read();
  std::vector<Handle<Entry>> entries;
  for (const auto& each : std::exchange(unsynced_, {})) entries.push_back(each.second);

  for (const Handle<Entry> entry : entries) {
    Transaction tx{table};
    if (table.alive(entry) && tx[entry.ref].use.is_unsynced()) tx.edit(entry.ref).use.begin_sync();
  }
  const std::vector<std::string> bases = base_directories(table);
  // A process follows a file that has moved only at its next call, and until then does not show as its writer.
  const bool may_miss_writers = table.header().migrations_open > 0;
  HolderMap holders;
  if (!entries.empty())
    co_await context_.loop.call("find holders", [&] { return holders = find_holders(bases, true), 0; });
  auto sync_at = [&](size_t index) -> Task<Failure> {
    const Failure error = co_await sync_one(entries[index], holders);
    if (error || may_miss_writers) keep(entries[index]);
    co_return error;
  };
  Failure first_error = co_await try_in_parallel(entries.size(), context_.shares.depth, sync_at);
  if (!first_error) first_error = co_await sync_untracked();
  if (!first_error) synced_as_of_ = started;
  co_return first_error;
}

Task<Failure> InPlaceFiles::end_writing(Handle<Entry> entry) {
  if (struct stat status{}; sys::stat(AT_FDCWD, "/proc/self/status", status) != 0)
    co_return Failure{};  // no writer shows
  const Failure error = co_await sync(kNever);
  Transaction tx{context_.table};
  const view::BaseUse use = tx[entry.ref].use;
  if (!error && tx.table().alive(entry) && use.is_written() && !use.is_unsynced()) tx.edit(entry.ref).use.end_writing();
  co_return error;
}

// The job claims a file after it has opened it, so a holder is either found here or leaves a claim.
Task<Failure> InPlaceFiles::review_holders(Handle<Entry> entry) {
  view::Table& table = context_.table;
  if (Transaction tx{table}; table.alive(entry)) tx.edit(entry.ref).use.question();
  const Failure error = co_await end_writing(entry);
  const std::vector<std::string> bases = base_directories(table);
  HolderMap holders;
  const long missed = co_await context_.loop.call("find holders", [&] {
    const size_t before = reads_without_descriptor();
    holders = find_holders(bases, true);
    return static_cast<long>(reads_without_descriptor() - before);
  });
  Transaction tx{table};
  const Entry& name = tx[entry.ref];
  const bool is_free =
      !error && missed == 0 && table.alive(entry) && !name.use.is_claimed() && !name.use.is_written() &&
      std::ranges::none_of(holders, [&](const auto& held) { return held.first.second == name.version.inode; });
  if (is_free) tx.edit(entry.ref).use.reset();
  if (is_free) tx.edit(entry.ref).use.alter();
  co_return Failure{};
}

// Nobody knows which files an unintercepted process wrote, or the other names of a linked file, so the whole file
// system is synced.
Task<Failure> InPlaceFiles::sync_untracked() {
  view::Table& table = context_.table;
  const view::State before = table.read([&] { return table.state(); });
  if (!before.pass_through_unsynced && !before.has_untracked_writes) co_return Failure{};
  for (const std::string& base : base_directories(table)) {
    long result = 0;
    const long opened = co_await context_.loop.call("sync the base", [&]() -> long {
      const Fd root{sys::open(AT_FDCWD, base.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
      if (root) result = sys::call(SYS_syncfs, root.get());
      // An error may have cut the sync short, and is reported only once.
      if (result < 0) sys::call(SYS_syncfs, root.get());
      // The job may have removed it, or made it unreadable.
      return root || root.get() == -ENOENT || root.get() == -ENOTDIR || root.get() == -EACCES ? 0 : root.get();
    });
    if (opened < 0) co_return Failure{static_cast<int>(-opened), "sync", base};
    // The kernel reports any failed write on the mount that nobody has heard of yet, whoever made it, however long ago.
    // ESTALE and ENOENT are what a network file system says of a file that was removed before its times were sent.
    if (result < 0 && result != -ENOSYS && result != -EINVAL && result != -ESTALE && result != -ENOENT)
      log::warn(Failure{static_cast<int>(-result), "sync", base}.message() +
                ". The file system does not say which file that concerns, and it may be another job's; check what this "
                "job wrote straight to the base.");
  }
  Transaction tx{table};
  // The end of a pass-through moves `distrust_before`.
  if (before.phase != view::Phase::over && !before.passes_through() && !table.state().passes_through() &&
      table.state().distrust_before == before.distrust_before)
    tx.edit_state().pass_through_unsynced = false;
  co_return Failure{};
}

void InPlaceFiles::keep(Handle<Entry> entry) {
  Transaction tx{context_.table};
  if (context_.table.alive(entry) && tx[entry.ref].use.is_written()) view::mark_written_in_place(tx, entry.ref);
}

Task<Failure> InPlaceFiles::sync_one(Handle<Entry> entry, const HolderMap& holders) {
  const std::optional<Placed> placed = read_entry(context_.table, entry);
  if (!placed || placed->entry.on_base != Kind::file) co_return Failure{};
  // One that the job has given up may still be all that the base has of an original.
  const bool is_hidden = placed->entry.state.is_tombstone() || placed->entry.local;
  if (is_hidden && !view::may_hold_original(context_.table, placed->entry)) co_return Failure{};
  const OpenDirectory directory = co_await directories_.open(placed->parent, Directories::Purpose::search);
  if (!directory.fd && has_left(context_.table, entry, placed->parent)) {
    const Failure error = co_await sync_one(entry, holders);
    co_return error;
  }
  if (!directory.fd) co_return directory.is_gone() || directory.error.code == EACCES ? Failure{} : directory.error;

  const Nanoseconds started = sys::now();
  struct stat status {};
  bool still_open = false;
  long synced = 0;
  const long opened = co_await context_.loop.call("sync in place", [&]() -> long {
    const auto open = [&](int access) {
      return Fd{sys::open(directory.fd->get(), placed->name.c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    };
    Fd file = open(O_RDONLY);
    if (file.get() == -EACCES) file = open(O_WRONLY);
    // Another node has removed or replaced it, or nobody may open it.
    const bool out_of_reach = file.get() == -ENOENT || file.get() == -ELOOP || file.get() == -EACCES;
    if (!file) return out_of_reach ? 0 : file.get();
    if (const int error = sys::fstat(file.get(), status)) return error;
    still_open = is_being_written(holders, status);
    synced = sys::call(SYS_fsync, file.get());
    // Left by a writer that was killed in the middle of its own close, which loses no page.
    if (synced == -EINTR) synced = sys::call(SYS_fsync, file.get());
    return 0;
  });
  // The kernel reports lost writes once, so a second try would wrongly succeed. Nothing may be awaited before this.
  if (excuse_unsupported_sync(synced) < 0) report_lost_writes(context_, entry, synced);
  if (opened < 0) co_return failure_at(context_.table, {opened, "sync"}, entry);
  NameLock renames_recorded = co_await lock_name(context_, entry);
  const std::optional<Placed> now = read_entry(context_.table, entry);
  renames_recorded = NameLock{};
  const bool renamed = now && (now->parent != placed->parent || now->name != placed->name);
  if (renamed) {
    const Failure error = co_await sync_one(entry, holders);
    co_return error;
  }
  if (Transaction tx{context_.table};
      now && !is_hidden && status.st_ino != placed->entry.version.inode && context_.table.alive(entry))
    view::note_losing_name(tx, entry.ref);
  if (still_open) keep(entry);
  // Its size is a part of the job's footprint.
  if (!still_open && status.st_nlink > 0 && placed->entry.origin.is_created())
    view::record_observation(context_.table, placed->parent, placed->name, status, started);

  co_return Failure{};
}

}  // namespace sea::mover
