#include "uring_flusher/flush/in_place_files.h"

#include "view/resolve/metadata_cache.h"

#include "support/log.h"

namespace sea::mover {
namespace {

std::vector<std::string> base_directories(const view::Table& table) {
  std::vector<std::string> directories;
  for (size_t base = 0; base < table.settings().base_count; ++base)
    directories.emplace_back(table[table.settings().bases[base].path]);
  return directories;
}

bool is_being_written(const HolderMap& holders, const struct stat& status) {
  const std::vector<Holder>& found = holders_of(holders, key_of(view::Identity::of(status)));
  return std::any_of(found.begin(), found.end(), [](const Holder& holder) { return holder.writes; });
}

}  // namespace

// The order is: take the mark off, look for writers, sync. The job marks a file after opening it, so any write
// is covered by this sync or leaves a mark for the next.
Task<IoError> InPlaceFiles::sync(Nanoseconds as_of) {
  view::Table& table = context_.table;
  as_of = std::min(as_of, sys::now());
  const KeyedSemaphore::Permit pass = co_await one_at_a_time_.enter();
  if (as_of < synced_as_of_) co_return IoError{};
  const Nanoseconds started = sys::now();
  const IoError unsynced = co_await sync_after_pass_through();
  if (unsynced) co_return unsynced;
  const std::vector<Handle<Entry>> entries = scheduler_.take_written_in_place();
  if (entries.empty()) {
    synced_as_of_ = started;
    co_return IoError{};
  }
  for (const Handle<Entry> entry : entries) {
    Transaction tx{table};
    if (table.alive(entry)) tx.edit(entry.ref).unsynced = false;
  }
  const std::vector<std::string> bases = base_directories(table);
  HolderMap holders;
  co_await context_.loop.call("find holders", [&] { return holders = find_holders(bases, true), 0; });
  IoError first_error;
  auto sync_at = [&](size_t index) -> Task<> {
    const IoError error = co_await sync_one(entries[index], holders);
    if (error) keep(entries[index]);
    if (error && !first_error) first_error = error;
    co_return {};
  };
  co_await in_parallel(entries.size(), kDepth, sync_at);
  if (!first_error) synced_as_of_ = started;
  co_return first_error;
}

// Nobody knows which files they wrote, so the whole file system is synced.
Task<IoError> InPlaceFiles::sync_after_pass_through() {
  view::Table& table = context_.table;
  const view::State before = table.read([&] { return table.state(); });
  if (!before.pass_through_unsynced) co_return IoError{};
  for (const std::string& base : base_directories(table)) {
    const long result = co_await context_.loop.call("sync the base", [&]() -> long {
      const Fd root{sys::open(AT_FDCWD, base.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
      return root ? sys::call(SYS_syncfs, root.get()) : 0;  // the job may have removed it
    });
    // The kernel reports any lost write on the mount that nobody has heard of yet, whoever made it, however long ago.
    if (result < 0 && result != -ENOSYS && result != -EINVAL)
      log::warn(IoError{static_cast<int>(-result), "sync", base}.message() +
                ". Some write to this file system from this node was lost; check what the programs that Sea stepped "
                "aside for wrote.");
  }
  Transaction tx{table};
  // The end of a visit moves `distrust_before`.
  if (before.phase != view::Phase::over && before.unintercepted == 0 && table.state().unintercepted == 0 &&
      table.state().distrust_before == before.distrust_before)
    tx.edit_state().pass_through_unsynced = false;
  co_return IoError{};
}

// The kernel reports lost writes once, so a second try would wrongly succeed.
void InPlaceFiles::report_loss(const IoError& error) {
  log::error(error.message() +
             ". What the job wrote there in place may be incomplete, so Sea will delete nothing more from the base.");
  context_.files_lost = context_.compromised = true;
}

void InPlaceFiles::keep(Handle<Entry> entry) {
  Transaction tx{context_.table};
  if (context_.table.alive(entry) && tx[entry.ref].written) view::mark_written_in_place(tx, entry.ref);
}

Task<IoError> InPlaceFiles::sync_one(Handle<Entry> entry, const HolderMap& holders) {
  const std::optional<Placed> placed = read_entry(context_.table, entry);
  if (!placed || placed->entry.on_base != Kind::file || placed->entry.removed || placed->entry.local)
    co_return IoError{};
  const OpenDirectory directory = co_await directories_.open(placed->parent, Directories::Purpose::search);
  if (!directory.fd) co_return directory.is_gone() || directory.error.code == EACCES ? IoError{} : directory.error;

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
    if (!file || sys::fstat(file.get(), status) != 0) return out_of_reach ? 0 : file.get();
    still_open = is_being_written(holders, status);
    synced = sys::call(SYS_fsync, file.get());
    // Left by a writer that was killed in the middle of its own close, which loses no page.
    if (synced == -EINTR) synced = sys::call(SYS_fsync, file.get());
    return 0;
  });
  if (opened < 0) co_return error_at(context_.table, opened, "sync", entry);
  NameLock renames_recorded = co_await lock_name(context_, entry);
  const std::optional<Placed> now = read_entry(context_.table, entry);
  renames_recorded = NameLock{};
  const bool renamed = now && (now->parent != placed->parent || now->name != placed->name);
  if (renamed) {
    const IoError error = co_await sync_one(entry, holders);
    co_return error;
  }
  if (still_open) keep(entry);
  // Its size is a part of the job's footprint.
  if (!still_open && status.st_nlink > 0 && placed->entry.ours)
    view::record_observation(context_.table, placed->parent, placed->name, status, started);
  if (synced < 0 && synced != -EINVAL) report_loss(error_at(context_.table, synced, "sync", entry));
  co_return IoError{};
}

}  // namespace sea::mover
