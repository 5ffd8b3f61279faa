#include "uring_flusher/in_place.h"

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
  const auto found = holders.find(key_of(view::Identity::of(status)));
  return found != holders.end() &&
         std::any_of(found->second.begin(), found->second.end(), [](const Holder& holder) { return holder.writes; });
}

}  // namespace

// The order is: take the mark off, look for writers, sync. The job marks a file after opening it, so any write
// is covered by this sync or leaves a mark for the next.
Task<IoError> InPlaceFiles::sync(Nanoseconds as_of) {
  view::Table& table = context_.table;
  as_of = std::min(as_of, sys::now());
  const Gates::Pass pass = co_await one_at_a_time_.enter();
  if (as_of < synced_as_of_) co_return IoError{};
  const Nanoseconds started = sys::now();
  const std::vector<Handle<Entry>> entries = backlog_.take_written_in_place();
  if (entries.empty()) co_return IoError{};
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
    struct stat status {};
    if (!file || sys::fstat(file.get(), status) != 0) return out_of_reach ? 0 : file.get();
    still_open = is_being_written(holders, status);
    synced = sys::call(SYS_fsync, file.get());
    return 0;
  });
  if (opened < 0) co_return error_at(context_.table, opened, "sync", entry);
  const std::optional<Placed> now = read_entry(context_.table, entry);
  const bool renamed = now && (now->parent != placed->parent || now->name != placed->name);
  if (renamed) {
    const IoError error = co_await sync_one(entry, holders);
    co_return error;
  }
  if (still_open) keep(entry);
  if (synced >= 0 || synced == -EINVAL) co_return IoError{};
  // The kernel reports lost writes once, so a second try would wrongly succeed.
  log::error(error_at(context_.table, synced, "sync", entry).message() +
             ". The job wrote this file in place on the base, and it may be incomplete, so Sea will delete nothing "
             "more there.");
  context_.files_lost = context_.compromised = true;
  co_return IoError{};
}

}  // namespace sea::mover
