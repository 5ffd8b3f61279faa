#include "uring_flusher/prefetch/fetcher.h"

#include "policies/schedule/space_limits.h"
#include "table/inode_map.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"
#include "view/space.h"

namespace sea::mover {
namespace {

constexpr Nanoseconds kLongestPause = kSecond;
constexpr Nanoseconds kLongestWaitForAllowance = 5 * kSecond;

// Blocks. False if a copy could not stand in for the file.
bool open_source(const std::string& path, Fd& source, struct stat& status) {
  source = Fd{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
  if (!source || sys::fstat(source.get(), status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink != 1)
    return false;
  sys::fcntl(source.get(), F_SETFL, 0);
  const bool may_have_holes = status.st_blocks * 512 < status.st_size && status.st_size > schedule::kSmallFetch;
  return !may_have_holes || sys::seek(source.get(), 0, SEEK_HOLE) == status.st_size;
}

bool is_unchanged(int fd, const struct stat& before) {
  struct stat after {};
  return sys::fstat(fd, after) == 0 && view::Version::of(after).matches(view::Version::of(before));
}

}  // namespace

Fetcher::Fetcher(Context& context, Evictor& evictor, Copier& flushes)
    : context_{context},
      evictor_{evictor},
      flushes_{flushes},
      copier_{context.loop, Copier::Source::base},
      range_reader_{context},
      worth_waiting_for_{context.loop},
      space_{context.loop},
      medium_files_{context.loop, schedule::kMediumFetchesAtOnce},
      large_files_{context.loop} {}

void Fetcher::add(Handle<Entry> entry, int64_t* allowance) {
  queue_.push_back({entry, allowance});
  if (workers_ == context_.shares.depth) return;
  ++workers_;
  context_.loop.spawn(work());
}

Task<> Fetcher::work() {
  while (!queue_.empty() && !stopped()) {
    if (!has_room_for(0)) co_await wait_for_room(0, nullptr);
    if (queue_.empty()) break;
    const FetchRequest request = queue_.front();
    queue_.pop_front();
    co_await fetch(request);
  }
  --workers_;
  co_return {};
}

bool Fetcher::begin(Fetch& fetch) {
  view::Table& table = context_.table;
  const Handle<Entry> entry = fetch.request.entry;
  Transaction tx{table};
  if (!table.alive(entry) || tx[entry.ref].cache_file || !view::may_be_cached(table, tx[entry.ref]) || !tx.admit())
    return false;
  fetch.cache_file = {tx.allocate<Local>(), table.new_serial()};
  Local& cached = tx.edit(fetch.cache_file.ref);
  cached.serial = fetch.cache_file.serial;
  cached.links = 1;
  cached.first_name = entry.ref;
  cached.kind = Kind::file;
  cached.source.begin_fill(fetch.request.allowance != nullptr || table.settings().rules_are_remembered);
  tx.edit(entry.ref).cache_file = fetch.cache_file.ref;
  fetch.path = absolute_path(table, entry.ref);
  fetch.started = tx.now();
  return true;
}

bool Fetcher::is_wanted(const Fetch& fetch) const {
  view::Table& table = context_.table;
  return table.read(
      [&] { return table.alive(fetch.cache_file) && view::may_be_cached(table, table[fetch.request.entry.ref]); });
}

Task<> Fetcher::fetch(FetchRequest request) {
  Fetch fetch{request};
  if (!begin(fetch)) co_return {};
  bool arrived = false;
  bool suitable = false;
  {
    const KeyedSemaphore::Permit awaited = co_await worth_waiting_for_.enter(request.entry.serial);
    co_await context_.loop.fetch([&] {
      suitable = open_source(fetch.path, fetch.source, fetch.status);
      fetch.small = suitable && fetch.status.st_size <= schedule::kSmallFetch;
      if (fetch.small) {
        // A byte to spare shows whether it has grown.
        fetch.contents.resize(fetch.status.st_size + 1);
        suitable = sys::call(SYS_pread64, fetch.source.get(), fetch.contents.data(), fetch.contents.size(), 0) ==
                   fetch.status.st_size;
      }
      if (fetch.small || !suitable) fetch.source = Fd{};
      return 0;
    });
    const off_t size = fetch.status.st_size;
    if (fetch.small) context_.loop.limiter().note_bytes(size, sys::now());
    suitable =
        suitable && size <= budget() &&
        (request.allowance == nullptr || size <= (fetch.small ? *request.allowance : schedule::kLargestAwaitedFetch));
    if (suitable && fetch.small && request.allowance != nullptr) *request.allowance -= size;
    if (suitable && fetch.small)
      arrived = place(fetch) && sys::call(SYS_pwrite64, fetch.target.get(), fetch.contents.data(), size, 0) == size &&
                commit(fetch);
  }
  if (suitable && !fetch.small) arrived = co_await transfer(fetch);
  if (!arrived) {
    forget_unused(fetch.cache_file.serial);
    if (Transaction tx{context_.table}; context_.table.alive(fetch.cache_file))
      view::free_cache_file(tx, request.entry.ref);
    if (fetch.target_path.size() > 0) sys::unlink(AT_FDCWD, fetch.target_path.c_str());
  }
  if (fetch.source) co_await context_.loop.close(fetch.source.release());
  co_return {};
}

Task<bool> Fetcher::transfer(Fetch& fetch) {
  const off_t size = fetch.status.st_size;
  const KeyedSemaphore::Permit turn = co_await (size > schedule::kMediumFetch ? large_files_ : medium_files_).enter();
  if (int64_t* allowance = fetch.request.allowance) {
    // What the job is reading now may pay for it.
    while (*allowance < size && is_wanted(fetch) && sys::now() < fetch.started + kLongestWaitForAllowance)
      co_await context_.loop.sleep(5 * kMillisecond);
    if (*allowance < size || !is_wanted(fetch)) co_return false;
    *allowance -= size;
  }
  if (!has_room_for(size)) co_await wait_for_room(size, &fetch);
  if (!place(fetch)) co_return false;
  const KeyedSemaphore::Permit awaited =
      co_await worth_waiting_for_.enter(size <= schedule::kLargestAwaitedFetch ? fetch.request.entry.serial : 0);
  // Once the job has opened the base's file instead, what is read here still spares it the wait.
  const auto wanted = [&] {
    return !stopped() && context_.table.read([&] { return context_.table.alive(fetch.cache_file); });
  };
  const StepResult step = co_await copier_.copy(fetch.source.get(), fetch.target.get(), size, wanted);
  if (step.failed()) co_return false;
  const long unchanged =
      co_await context_.loop.call("stat", [&] { return is_unchanged(fetch.source.get(), fetch.status) ? 1 : 0; });
  co_return unchanged == 1 && commit(fetch);
}

int64_t Fetcher::budget() const {
  const view::Table& table = context_.table;
  int64_t capacity = 0;
  for (const int64_t budget : table.header().budget) capacity += budget;
  return schedule::prefetch_budget(capacity, table.settings().prefetch_budget);
}

bool Fetcher::has_room_for(int64_t size) {
  const view::Table& table = context_.table;
  if (table.state().passes_through()) return false;
  if (unused_bytes_ + size >= budget() && sys::now() > swept_at_ + kLongestPause / 10) {
    swept_at_ = sys::now();
    std::vector<uint32_t> gone;
    for (const auto& [serial, cached] : unused_) {
      const std::optional<Local> local = read_local(context_.table, cached.first);
      if (!local || local->source.is_used()) gone.push_back(serial);
    }
    for (const uint32_t serial : gone) forget_unused(serial);
  }
  return schedule::fits_prefetch_budget(size, unused_bytes_, budget());
}

Task<> Fetcher::wait_for_room(int64_t size, const Fetch* fetch) {
  const KeyedSemaphore::Permit pass = co_await space_.enter(fetch != nullptr ? 1 : 0);
  for (Backoff backoff{kMillisecond, kLongestPause};
       !has_room_for(size) && !stopped() && (fetch == nullptr || is_wanted(*fetch));) {
    // A fraction, so that the job never waits for a fetch much longer than the fetch waited for the job.
    co_await context_.loop.sleep(std::max(backoff.next_pause() / 4, kMillisecond));
  }
  co_return {};
}

// Takes only what the job can spare: a quarter of each tier stays free for what it writes.
bool Fetcher::place(Fetch& fetch) {
  view::Table& table = context_.table;
  const int64_t size = fetch.status.st_size;
  if (!is_wanted(fetch)) return false;
  for (uint8_t tier = 0; tier < table.settings().tier_count; ++tier) {
    const int64_t room = view::room_in(table, tier);
    const int64_t needed = schedule::room_wanted(size, table.state().used[tier] + room);
    if (room < needed) evictor_.evict_clean(tier, needed - room);
    if (room < needed && view::room_in(table, tier) < needed) continue;
    fetch.target_path = view::path_in_tier(table, fetch.cache_file, tier, Kind::file);
    fetch.target = Fd{sys::open(AT_FDCWD, fetch.target_path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                (fetch.status.st_mode & 0777) | S_IRUSR)};
    Transaction tx{table};
    if (!table.alive(fetch.cache_file)) return false;
    tx.edit(fetch.cache_file.ref).tier = tier;
    struct stat full {};
    full.st_blocks = (size + 4095) / 4096 * 8;
    view::charge(tx, fetch.cache_file.ref, full);
    unused_.emplace(fetch.cache_file.serial, std::pair{fetch.cache_file, size});
    unused_bytes_ += size;
    return static_cast<bool>(fetch.target);
  }
  return false;
}

bool Fetcher::commit(Fetch& fetch) {
  view::Table& table = context_.table;
  const std::array<timespec, 2> times{fetch.status.st_atim, fetch.status.st_mtim};
  struct stat local {};
  if (sys::call(SYS_utimensat, fetch.target.get(), nullptr, times.data(), 0) != 0 ||
      sys::fstat(fetch.target.get(), local) != 0)
    return false;
  fetch.target = Fd{};
  const Ref<Entry> ref = fetch.request.entry.ref;
  Transaction tx{table};
  if (!table.alive(fetch.cache_file) || !view::may_be_cached(table, tx[ref]) || !tx.admit()) return false;
  // The path that was opened must still be this name's, and nothing newer may be known of the file.
  const view::Version version = view::Version::of(fetch.status);
  const bool overtaken = tx[ref].checked_at > fetch.started && !tx[ref].version.matches(version);
  if (overtaken || table.state().distrust_before >= fetch.started || absolute_path(table, ref) != fetch.path ||
      !view::has_stayed_put(table, ref, fetch.started))
    return false;
  Entry& entry = tx.edit(ref);
  entry.version = version;
  entry.checked_at = std::max(entry.checked_at, fetch.started);
  Local& cached = tx.edit(fetch.cache_file.ref);
  cached.real = view::Identity::of(local);
  cached.shown = {fetch.status.st_dev, view::shown_inode(table, view::Identity::of(fetch.status))};
  cached.ownership = tx.allocate<view::Ownership>();
  tx.edit(cached.ownership) = {fetch.status.st_mode, fetch.status.st_uid, fetch.status.st_gid};
  cached.relinked_at = to_nanoseconds(fetch.status.st_ctim);
  cached.source.end_fill();
  view::edit_mapping(tx, cached.real).local = fetch.cache_file.ref;
  ++table.header().report.files_prefetched;
  table.header().report.bytes_prefetched += fetch.status.st_size;
  return true;
}

Task<Failure> Fetcher::await(Handle<Entry> entry) {
  const view::Settings& settings = context_.table.settings();
  if (settings.most_bytes_a_second > 0 || settings.most_requests_a_second > 0)
    co_return Failure{};  // the job has no cap
  flushes_.yield(true);
  const KeyedSemaphore::Permit pass = co_await worth_waiting_for_.enter(entry.serial);
  flushes_.yield(false);
  co_return Failure{};
}

void Fetcher::forget_unused(uint32_t serial) {
  if (const auto cached = unused_.extract(serial)) unused_bytes_ -= cached.mapped().second;
}

void Fetcher::note_used(Handle<Local> cached) {
  view::Table& table = context_.table;
  const std::optional<Local> local = read_local(table, cached);

  forget_unused(cached.serial);
  if (!local) return;
  evictor_.remember_cache_file(cached);
  if (!local->source.is_speculative() &&
      table.read([&] { return view::action_of(table, local->first_name); }) != Action::move)
    return;
  short_lived_.push_back(cached);
  if (!std::exchange(watching_, true)) context_.loop.spawn(watch_used());
}

bool Fetcher::give_back(size_t tier, int64_t bytes) {
  std::vector<Handle<Local>> chosen;
  for (auto cached = unused_.rbegin(); cached != unused_.rend() && bytes > 0; ++cached) {
    const std::optional<Local> local = read_local(context_.table, cached->second.first);
    if (!local || local->tier != tier) continue;
    chosen.push_back(cached->second.first);
    bytes -= local->charged;
  }
  for (const Handle<Local> cached : chosen) forget_unused(cached.serial);
  const std::vector<Handle<Local>> open = evictor_.evict(chosen);
  return open.size() < chosen.size();
}

// Nobody promised that a guessed file would not change, so whoever keeps its copy open must come to see that.
Task<> Fetcher::watch_used() {
  view::Table& table = context_.table;
  while (!short_lived_.empty() && !stopped()) {
    co_await context_.loop.sleep(view::kTrustFor);
    const std::vector<Handle<Local>> open = evictor_.evict(std::exchange(short_lived_, {}));
    short_lived_.insert(short_lived_.end(), open.begin(), open.end());
    auto check = [&](size_t index) -> Task<> {
      const std::optional<Local> local = read_local(table, open[index]);
      if (!local || !local->source.is_speculative()) co_return {};
      const Handle<Entry> entry = table.handle(local->first_name);
      const std::optional<Placed> placed = read_entry(table, entry);
      const std::string path = path_of(table, entry);
      struct stat status {};
      const long found = co_await context_.loop.stat({AT_FDCWD, path.c_str()}, status);
      if (placed && found == 0 &&
          (local->source.is_stale() || !placed->entry.version.matches(view::Version::of(status))))
        static_cast<void>(co_await evictor_.drop_cache_file(entry));
      co_return {};
    };
    co_await in_parallel(open.size(), kDepth, check);
  }
  watching_ = false;
  co_return {};
}

}  // namespace sea::mover
