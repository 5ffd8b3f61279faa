#include "uring_flusher/prefetch/rechecker.h"

#include "table/areas.h"
#include "uring_flusher/common/writer_probe.h"
#include "uring_flusher/prefetch/directory_queue.h"
#include "view/resolve/metadata_cache.h"

namespace sea::mover {
namespace {

// What is learned must last until the job comes to it.
constexpr size_t kLargestSweep = 4096;
constexpr size_t kLargestSweepAhead = 1024;
constexpr uint8_t kMostEarlyChecks = 2;

}  // namespace

void Rechecker::Order::add(Handle<Entry> entry) {
  if (places.try_emplace(entry.serial, entries.size()).second) entries.push_back(entry);
}

Task<> Rechecker::look_at(Handle<Entry> entry, IfLinked if_linked) {
  view::Table& table = context_.table;
  const std::optional<Placed> placed = read_entry(table, entry);
  if (!placed) co_return {};
  const std::string path = path_of(table, entry);
  const view::Ask who =
      placed->entry.cache_file ? table.read([&] { return view::way_to_recheck(table, entry.ref); }) : view::Ask::client;
  const Nanoseconds started = sys::now();
  struct stat status {};
  const long found = co_await context_.loop.call("stat", [&] {
    return view::stat_on_base({AT_FDCWD, path.c_str()}, status, who);
  });
  // The job may have renamed or removed it meanwhile, and the answer must not bring the old name back.
  const std::optional<Placed> still = read_entry(table, entry);
  if (!still || still->parent != placed->parent || still->name != placed->name) co_return {};
  if (found == 0 && (status.st_nlink == 1 || if_linked == IfLinked::keep))
    view::record_observation(table, placed->parent, placed->name, status, started, true);
  if (found == -ENOENT) view::record_absence(table, entry, started);
  co_return {};
}

bool Rechecker::is_expiring(Handle<Entry> entry) const {
  view::Table& table = context_.table;
  return table.read([&] {
    const Entry& known = table[entry.ref];
    const bool is_trusted = known.cache_file && !table[known.cache_file].source.is_speculative();
    return table.alive(entry) && known.status && !is_trusted &&
           known.checked_at < sys::now() - view::kTrustFor * 3 / 4 && !view::is_stable(table, known);
  });
}

void Rechecker::note_recheck(Handle<Entry> entry) {
  view::Table& table = context_.table;
  const bool is_reread = used_.places.contains(entry.serial);
  checks_ += is_reread ? 1 : 0;
  const Order& order = is_reread ? used_ : ahead_;
  const auto place = order.places.find(entry.serial);
  if (place == order.places.end() || is_sweeping_) return;
  const uint64_t uses = table.header().report.copies_opened;
  // What a burst of uses has earned is not for spending long after.
  checks_ = std::max<uint64_t>(checks_, uses - std::min<uint64_t>(uses, used_.entries.size()));
  const size_t count = is_reread ? std::min<size_t>(order.entries.size() - 1, kLargestSweep)
                                 : std::min(order.entries.size() - place->second - 1, kLargestSweepAhead);
  std::vector<Handle<Entry>> due;
  for (size_t step = 1; step <= count && (!is_reread || checks_ < uses); ++step) {
    const Handle<Entry> next = order.entries[(place->second + step) % order.entries.size()];
    if (!is_expiring(next)) continue;
    if (!is_reread && (used_.places.contains(next.serial) || early_checks_[next.serial] == kMostEarlyChecks)) continue;
    is_reread ? static_cast<void>(++checks_) : static_cast<void>(++early_checks_[next.serial]);
    due.push_back(next);
  }
  is_sweeping_ = !due.empty();
  if (is_sweeping_) context_.loop.spawn(sweep(std::move(due)));
}

Task<> Rechecker::sweep(std::vector<Handle<Entry>> entries) {
  DirectoryQueue<Handle<Entry>> due;
  // With no lock, since only the order depends on the directory.
  for (const Handle<Entry> entry : entries) due.add(context_.table[entry.ref].parent.cell, entry);
  auto check = [&](Handle<Entry> entry) -> Task<> {
    if (context_.table.state().phase == view::Phase::caching && is_expiring(entry)) co_await look_at(entry);
    co_return {};
  };
  co_await across_directories(due, kDepth / 2, check);
  is_sweeping_ = false;
  co_return {};
}

void Rechecker::note_opened(Handle<Local> copy) {
  const std::optional<Local> local = read_local(context_.table, copy);
  if (!local) return;
  used_.add(first_name_of(context_.table, copy));
  if (local->touched_at == 0) return;  // only the dynamic loader has opened it
  maybe_open_.emplace(copy.serial, copy);
  if (!std::exchange(is_watching_, true)) context_.loop.spawn(watch_open_copies());
}

// Nobody promised that the file would not change, so whoever keeps its copy open must come to see that.
Task<> Rechecker::watch_open_copies() {
  while (!maybe_open_.empty() && context_.table.state().phase == view::Phase::caching) {
    co_await context_.loop.sleep(view::kTrustFor / 3);
    std::vector<Handle<Local>> copies;
    copies.reserve(maybe_open_.size());
    for (const auto& each : maybe_open_) copies.push_back(each.second);
    auto watch_at = [&](size_t index) { return watch(copies[index]); };
    co_await in_parallel(copies.size(), kDepth / 2, watch_at);
  }
  is_watching_ = false;
  co_return {};
}

Task<> Rechecker::watch(Handle<Local> copy) {
  view::Table& table = context_.table;
  const std::optional<Local> local = read_local(table, copy);
  const Handle<Entry> entry = first_name_of(table, copy);
  const std::optional<Placed> before = read_entry(table, entry);
  const bool moves = local && table.read([&] { return view::action_of(table, local->first_name); }) == Action::move;
  if (!local || !before || (moves && evictor_.evict(std::vector(1, copy)).empty())) {
    maybe_open_.erase(copy.serial);
    co_return {};
  }
  if (!local->source.is_stale() && !is_expiring(entry)) {
    if (!moves && before->entry.checked_at < sys::now() - view::kTrustFor)
      maybe_open_.erase(copy.serial);  // it is trusted
    co_return {};
  }
  // Without leases only an eviction can show that it is closed.
  const Lease lease = take_lease(open_local(table, copy).value_or(Fd{}).get(), F_WRLCK);
  if (lease == Lease::granted || (lease == Lease::unsupported && evictor_.evict(std::vector(1, copy)).empty())) {
    // Until then the job could open it again without a word.
    if (local->touched_at < sys::now() - view::kTrustFor) maybe_open_.erase(copy.serial);
    co_return {};
  }
  if (!local->source.is_stale()) co_await look_at(entry);
  if (!read_local(table, copy).value_or(Local{}).source.is_stale()) co_return {};
  // The copy has the size and the time that the file had.
  struct stat own {};
  sys::stat(AT_FDCWD, view::path_in_tier(table, copy, local->tier, Kind::file).c_str(), own);
  const view::Version now = read_entry(table, entry).value_or(Placed{}).entry.version;
  const bool has_same_data = now.size == own.st_size && now.mtime == to_nanoseconds(own.st_mtim);
  static_cast<void>(
      co_await evictor_.drop_cache_file(entry, has_same_data ? view::Change::metadata : view::Change::data));
  maybe_open_.erase(copy.serial);
  co_return {};
}

}  // namespace sea::mover
