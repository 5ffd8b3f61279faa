#include "uring_flusher/space/evictor.h"

#include <unordered_set>

#include "table/inode_map.h"
#include "view/read_cache.h"

namespace sea::mover {
namespace {

bool has_no_name_lock(const view::Table& table, Ref<Local> local) {
  const auto names = names_of(table, local);
  return std::all_of(names.begin(), names.end(), [&](Ref<Entry> name) { return !table[name].lock.is_held(); });
}

bool is_evictable_once_unlocked(const view::Table& table, Ref<Local> ref) {
  const Local& local = table[ref];
  return local.source.is_cache() || (!local.is_dirty() && !local.flushes.is_lossy() && is_on_base(table, ref));
}

bool is_evictable(const view::Table& table, Ref<Local> local) {
  return table[local].source.is_cache() || (is_evictable_once_unlocked(table, local) && has_no_name_lock(table, local));
}

}  // namespace

void Evictor::file_changed(Transaction& tx, Handle<Local> local) {
  const view::Table& table = context_.table;
  if (!table.alive(local) || tx[local.ref].is_dirty() || tx[local.ref].charged == 0) return;
  const view::Source source = tx[local.ref].source;
  Queue& clean = (source.is_kept() ? kept_ : source.is_cache() ? passing_ : clean_)[tx[local.ref].tier];
  clean.push_back(local);
  if (clean.size() < 2 * table.state().entries + 1024) return;
  std::unordered_set<uint32_t> seen;
  std::erase_if(clean, [&](Handle<Local> other) { return !table.alive(other) || !seen.insert(other.serial).second; });
}

void Evictor::remember_cache_file(Handle<Local> local) {
  Transaction tx{context_.table};
  file_changed(tx, local);
}

// The lease keeps out new openers, and one that it has held up finds the file gone and looks again. If there are no
// leases, the file is marked as moving, which does the same.
Lease Evictor::evict_under_lease(Handle<Local> handle) {
  view::Table& table = context_.table;
  const std::optional<Local> local = read_local(table, handle);
  if (local && (local->is_dirty() || local->access.is_moving())) return Lease::refused;
  std::optional<Fd> file;  // closed once the transaction has ended
  if (local && local->kind == Kind::file && !local->source.is_filling()) file = open_local(table, handle);
  const Lease lease = !file || file->get() == -ENOENT ? Lease::granted
                      : *file                         ? take_lease(file->get(), F_WRLCK)
                                                      : Lease::refused;
  struct stat status {};
  if (file && *file) sys::fstat(file->get(), status);
  Transaction tx{table};
  if (!table.alive(handle)) return Lease::granted;
  if (!is_evictable(table, handle.ref)) return Lease::refused;
  // The job may have read it since its flush.
  if (const auto times = view::shown_times(table, view::identity_on_base(table, tx[handle.ref].first_name)))
    tx.edit(times).atime = to_nanoseconds(status.st_atim);
  if (lease == Lease::granted) view::evict_local(tx, handle.ref, false);
  if (lease == Lease::unsupported) tx.edit(handle.ref).access.begin_move();
  return lease;
}

std::vector<Handle<Local>> Evictor::evict(const std::vector<Handle<Local>>& locals) {
  view::Table& table = context_.table;
  std::vector<Handle<Local>> remaining;
  std::vector<Handle<Local>> unleased;
  for (const Handle<Local> local : locals) {
    const Lease lease = evict_under_lease(local);
    if (lease != Lease::granted) (lease == Lease::refused ? remaining : unleased).push_back(local);
  }
  if (unleased.empty()) return remaining;
  const HolderMap holders = find_holders(tier_directories(table), true);
  for (const Handle<Local> local : unleased) {
    Transaction tx{table};
    if (!table.alive(local)) continue;
    tx.edit(local.ref).access.end_move();
    const bool free = is_evictable(table, local.ref) && !holders.contains(key_of(tx[local.ref].real));
    free ? view::evict_local(tx, local.ref, false) : remaining.push_back(local);
  }
  return remaining;
}

// Takes what it frees off `bytes`.
bool Evictor::evict_from(Queue& queue, int64_t& bytes) {
  view::Table& table = context_.table;
  bool has_evicted = false;
  for (size_t left = queue.size(); bytes > 0 && left > 0;) {
    std::vector<Handle<Local>> chosen;
    for (; bytes > 0 && left > 0; --left, queue.pop_front()) {
      const Transaction lock{table};
      const Handle<Local> local = queue.front();
      // One that is passed over comes back with its next event.
      if (!table.alive(local) || !is_evictable_once_unlocked(table, local.ref)) continue;
      chosen.push_back(local);
      bytes -= lock[local.ref].charged;
    }
    const std::vector<Handle<Local>> open = evict(chosen);
    for (const Handle<Local> local : open) bytes += read_local(table, local).value_or(Local{}).charged;
    queue.insert(queue.end(), open.begin(), open.end());
    has_evicted |= open.size() < chosen.size();
  }
  return has_evicted;
}

bool Evictor::evict_clean(size_t tier, int64_t bytes, Kept kept) {
  events_.read();
  bool has_evicted = evict_from(passing_[tier], bytes);
  has_evicted |= evict_from(clean_[tier], bytes);
  return (kept == Kept::may_go && evict_from(kept_[tier], bytes)) || has_evicted;
}

void Evictor::evict_kept(Nanoseconds unused_since) {
  constexpr size_t kMostLooks = 4;
  for (Queue& kept : kept_) {
    for (size_t looks = std::min(kMostLooks, kept.size()); looks > 0; --looks, kept.pop_front()) {
      const std::optional<Local> local = read_local(context_.table, kept.front());
      if (local && (local->touched_at >= unused_since || !evict(std::vector(1, kept.front())).empty()))
        kept.push_back(kept.front());
    }
  }
}

Task<Failure> Evictor::evict_or_migrate(std::vector<Handle<Local>> locals) {
  view::Table& table = context_.table;
  std::vector<Migrator::Subject> open;
  for (const Handle<Local> local : evict(locals)) {
    if (const std::optional<Local> record = read_local(table, local)) open.push_back({record->real, local});
  }
  if (open.empty()) co_return Failure{};
  const std::vector<Failure> failures = co_await migrator_.move(std::move(open), std::nullopt, false);
  const auto first = std::ranges::find_if(failures, [](const Failure& failure) { return static_cast<bool>(failure); });
  co_return first != failures.end() ? *first : Failure{};
}

bool Evictor::may_keep_copy(Handle<Local> handle) {
  view::Table& table = context_.table;
  const std::optional<Local> local = read_local(table, handle);
  if (!local || !local->source.is_cache() || local->source.is_filling() || local->source.is_stale() ||
      local->source.is_doubtful() || local->access.is_moving())
    return false;
  if (!local->source.is_used() || table.read([&] { return view::is_copy_in_service(table, *local); })) return true;
  const std::optional<Fd> file = open_local(table, handle);
  return file && *file && take_lease(file->get(), F_WRLCK) == Lease::granted;
}

Task<Failure> Evictor::drop_cache_file(Handle<Entry> entry, view::Change change) {
  constexpr int kMostAttempts = 3;
  view::Table& table = context_.table;
  const auto cache_file = [&] {
    return table.read([&] { return table.alive(entry) ? table.handle(table[entry.ref].cache_file) : Handle<Local>{}; });
  };
  Failure error;
  for (int attempt = 0; attempt < kMostAttempts && cache_file(); ++attempt)
    error = co_await evict_or_migrate(std::vector(1, cache_file()));
  if (!cache_file()) co_return Failure{};
  if (change == view::Change::metadata) {
    // Its holders lose nothing by keeping it. It stays on the name, so that a later change of data finds it.
    if (Transaction tx{table}; table.alive(entry) && tx[entry.ref].cache_file)
      tx.edit(tx[entry.ref].cache_file).source.invalidate();
    co_return Failure{};
  }
  context_.report_wrong_result(
      printable(path_of(table, entry)) +
      " is changing on the base, but the job has a local copy of it open, which will not show that (" +
      (error.reason == Reason::in_use ? migrator_.last_obstacle() : error.message()) +
      "). Run again with a `direct` rule for this file.");
  Transaction tx{table};
  if (table.alive(entry)) view::free_cache_file(tx, entry.ref);
  co_return Failure{};
}

}  // namespace sea::mover
