#include "uring_flusher/prefetch/fetcher.h"

#include "policies/schedule/read_streams.h"
#include "policies/schedule/space_limits.h"
#include "support/files.h"
#include "table/areas.h"
#include "table/copies.h"
#include "table/inode_map.h"
#include "uring_flusher/io/page_cache.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/resolve/base_path.h"
#include "view/space.h"

namespace sea::mover {
namespace {

constexpr Nanoseconds kLongestWaitForAllowance = 5 * kSecond;

using Cause = FetchRequest::Cause;

}  // namespace

Fetcher::Fetcher(Context& context, Evictor& evictor, Copier& flushes, NodeCache* cache)
    : context_{context},
      flushes_{flushes},
      cache_{cache},
      copier_{context.loop, Copier::Source::base},
      range_reader_{context},
      worth_waiting_for_{context.loop},
      medium_files_{context.loop, schedule::kMediumFetchesAtOnce},
      large_files_{context.loop},
      room_{context, evictor} {}

void Fetcher::add(const FetchRequest& request) {
  queue_.add(context_.table[request.entry.ref].parent.cell,
             request);  // with no lock, since only the order depends on it
  add_workers();
}

// Large files arrive one after another, so there is no use in beginning many.
void Fetcher::add_workers() {
  const size_t most = std::min(context_.shares.depth, files_are_small_ ? kDepth : schedule::kMediumFetchesAtOnce + 8);
  for (const size_t wanted = std::min(most, workers_ + std::min<size_t>(queue_.size(), 2)); workers_ < wanted;
       ++workers_)
    context_.loop.spawn(work());
}

void Fetcher::add(Handle<Entry> entry, std::span<const RuleWord> ranges) {
  if (!ranges.empty()) {
    read_in_part_.insert(entry.serial);
    return range_reader_.add(entry, ranges, room_.budget());
  }
  if (!context_.table.settings().rules_are_remembered) return add({entry, Cause::rule});
  view::Table& table = context_.table;
  const std::string path = table.read([&] { return table.alive(entry) ? relative_path(table, entry.ref) : ""; });
  remembered_.add({.entry = entry, .cause = Cause::guess, .is_remembered = true}, path);
  add_released();
}

void Fetcher::note_all_found() {
  remembered_.note_all_found();
  add_released();
}

void Fetcher::note_input(Handle<Entry> entry) {
  view::Table& table = context_.table;
  const bool is_remembered = table.settings().rules_are_remembered;
  if (!is_remembered && !on_rule_matched) return;
  const std::optional<Decision> decision = table.read([&]() -> std::optional<Decision> {
    if (!table.alive(entry) || view::is_in_software_tree(table, entry.ref)) return {};
    const std::string_view name = table[table[entry.ref].name];
    const Decision found = view::decision_at(table, table[entry.ref].parent, name);
    return found.prefetch || !view::is_code_name(name) ? std::optional{found} : std::nullopt;
  });
  if (!decision) return;
  if (decision->lazy && on_rule_matched) on_rule_matched(decision->prefetch_rule);
  if (is_remembered) remembered_.note_input(entry, decision->prefetch, sys::now());
  const int64_t size = read_entry(table, entry).value_or(Placed{}).entry.version.size;
  const bool is_wanted_whole = decision->prefetch && !read_in_part_.contains(entry.serial);
  remembered_.note_reading(is_wanted_whole ? size : 0, table.header().bytes_read + table.header().bytes_mapped);
  add_released();
}

bool Fetcher::was_foreseen(Handle<Entry> entry) {
  view::Table& table = context_.table;
  if (table.settings().rules_are_learned && read_in_part_.contains(entry.serial)) return true;
  if (table.settings().rules_are_remembered) return remembered_.take_credit(entry);
  return table.settings().rules_are_learned && table.read([&] {
    return table.alive(entry) && table[entry.ref].cache_file &&
           !table[table[entry.ref].cache_file].source.is_speculative();
  });
}

void Fetcher::add_released() {
  for (const FetchRequest& request : remembered_.release(queue_, sys::now())) add(request);
}

void Fetcher::exempt(const FetchRequest& request) {
  if (!request.is_remembered) return;
  remembered_.exempt(request.entry);
  add_released();
}

bool Fetcher::is_due(const FetchRequest& request) const {
  const Entry entry = read_entry(context_.table, request.entry).value_or(Placed{}).entry;
  // The job got there first. A large file it may still be reading.
  const bool is_too_late = entry.was_read && entry.version.size >= 0 && entry.version.size <= schedule::kSmallFetch;
  const bool is_wrong_guess = request.allowance != nullptr && read_in_part_.contains(request.entry.serial);
  return !entry.cache_file && !is_wrong_guess && !(request.is_remembered && is_too_late);
}

Task<> Fetcher::work() {
  const auto goes_on = [this] { return !stopped(); };
  while (queue_.size() > 0 && !stopped()) {
    if (!room_.fits(0)) co_await room_.wait_for(0, goes_on);
    if (queue_.size() == 0) break;
    // What is needed first must come first once room is short.
    const std::pair<uint32_t, FetchRequest> next =
        queue_.take(files_are_small_ && room_.unused_bytes() < room_.budget() / 2);
    if (is_due(next.second)) {
      co_await fetch(next.second);
    } else {
      exempt(next.second);
    }
    queue_.end(next.first);
    add_released();
    add_workers();
  }
  --workers_;
  co_return {};
}

std::optional<Fetcher::Fetch> Fetcher::begin(const FetchRequest& request) {
  view::Table& table = context_.table;
  const Handle<Entry> entry = request.entry;
  Transaction tx{table};
  if (!table.alive(entry) || tx[entry.ref].cache_file || !view::may_be_cached(table, tx[entry.ref]) || !tx.admit())
    return {};
  const Handle<Local> copy{tx.allocate<Local>(), table.new_serial()};
  Local& cached = tx.edit(copy.ref);
  cached.serial = copy.serial;
  cached.links = 1;
  cached.first_name = entry.ref;
  cached.kind = Kind::file;
  cached.source.begin_fill(request.cause);
  tx.edit(entry.ref).cache_file = copy.ref;
  // An open asks the server in any case, but the cache is read on the strength of a look alone.
  const view::Ask who = has_cache() ? view::way_to_recheck(table, entry.ref) : view::Ask::client;
  SourceFile::FromPeers from_peers;
  if (view::has_peers(table)) from_peers = std::bind_front(view::input_from_peers, std::ref(table), entry);
  return Fetch{request, copy, tx.now(), {absolute_path(table, entry.ref), cache_, std::move(from_peers)}, who};
}

bool Fetcher::is_wanted(const Fetch& fetch) const {
  view::Table& table = context_.table;
  return table.read(
      [&] { return table.alive(fetch.cache_file) && view::may_be_cached(table, table[fetch.request.entry.ref]); });
}

// The job cannot wait for a guess that is itself waiting for its turn or for room, and would read the base meanwhile.
void Fetcher::give_up_if_queued(Handle<Entry> entry) {
  view::Table& table = context_.table;
  Transaction tx{table};
  if (table.alive(entry) && queued_guesses_.contains(table.handle(tx[entry.ref].cache_file).serial))
    view::free_cache_file(tx, entry.ref);
}

Task<> Fetcher::fetch(FetchRequest request) {
  view::Table& table = context_.table;
  const Entry known = read_entry(table, request.entry).value_or(Placed{}).entry;
  if (known.cache_file) {
    co_await await(request.entry);
    if (!request.may_follow_peers) co_return {};
    give_up_if_queued(request.entry);
  }
  if (known.version.size > request.most_bytes && !has_cache() && !request.may_follow_peers) co_return {};
  std::optional<Fetch> begun = begin(request);
  if (!begun) exempt(request);
  // Another of the job's processes may have been waiting too, and have begun it.
  if (!begun && known.cache_file) co_await await(request.entry);
  if (!begun) co_return {};
  Fetch& fetch = *begun;
  bool arrived = false;
  KeyedSemaphore::Permit pass = co_await worth_waiting_for_.enter(request.entry.serial);
  std::optional<KeyedSemaphore::Permit> awaited{std::move(pass)};
  const bool suitable = co_await reach(fetch);
  if (suitable) files_are_small_ = fetch.is_read;
  if (suitable && fetch.is_read)
    arrived = place(fetch) && write_all(fetch.target.get(), fetch.contents) == 0 && commit(fetch);
  // What one process waits for, the job's others wait for too.
  if (!request.is_awaited) awaited.reset();
  if (!arrived) exempt(request);
  if (suitable && !fetch.is_read) {
    if (request.cause == Cause::guess) queued_guesses_.insert(fetch.cache_file.serial);
    arrived = co_await transfer(fetch);
    queued_guesses_.erase(fetch.cache_file.serial);
  }
  awaited.reset();
  if (!arrived) {
    room_.forget_unused(fetch.cache_file);
    if (Transaction tx{table}; table.alive(fetch.cache_file)) view::free_cache_file(tx, request.entry.ref);
    if (fetch.target_path.size() > 0) sys::unlink(AT_FDCWD, fetch.target_path.c_str());
    // Its size is worth knowing, for the next time that it is asked for.
    const std::optional<Placed> placed = read_entry(table, request.entry);
    if (placed && fetch.size() > 0 && path_of(table, request.entry) == fetch.source.path())
      view::record_observation(table, placed->parent, placed->name, fetch.source.status(), fetch.started);
  }
  if (arrived && request.cause != Cause::use && on_prefetched) on_prefetched(request.entry);
  if (fetch.source.fd() >= 0) co_await context_.loop.close(fetch.source.release());
  co_return {};
}

// What comes from another node takes its room twice for a while.
bool Fetcher::may_follow_peers(const Fetch& fetch) const {
  return fetch.request.may_follow_peers &&
         view::tier_with_room(context_.table, schedule::room_for_copy(2 * fetch.size(), room_.capacity()));
}

// Learns the file's size, and reads a small one in the same step. False if it is not to be fetched.
Task<bool> Fetcher::reach(Fetch& fetch) {
  const FetchRequest& request = fetch.request;
  const int64_t room = room_.budget();
  bool suitable = false;
  const auto step = [&] {
    SourceFile& source = fetch.source;
    const bool looks_first = has_cache() || request.most_bytes <= schedule::kMediumFetch;
    if (!(looks_first ? source.look(fetch.way_to_look) : source.open()) || fetch.size() > room) return 0;
    // Lock files are mostly empty, and there is nothing in one to keep.
    if (request.is_awaited && fetch.size() == 0 && request.most_bytes <= schedule::kSmallFetch) return 0;
    if (fetch.size() <= std::min(schedule::kSmallFetch, request.most_bytes)) {
      suitable = fetch.is_read = source.read_whole(fetch.contents);
      source.close();
    } else {
      fetch.is_in_cache = source.is_in_cache();
      const bool is_wanted =
          fetch.is_in_cache || fetch.size() <= request.most_bytes || (may_follow_peers(fetch) && source.follow_peers());
      suitable = fetch.is_in_cache || (is_wanted && (source.fd() >= 0 || source.open()) &&
                                       !(request.needs_page_cache && is_known_uncached(source.fd(), fetch.size())));
    }
    return 0;
  };
  // The job has no cap, and its own read would not have queued.
  if (request.is_awaited) co_await context_.loop.call_locally("fetch", step);
  if (!request.is_awaited) co_await context_.loop.fetch(step);
  if (!fetch.is_read || request.is_awaited || fetch.source.came_from_cache()) co_return suitable;
  context_.loop.limiter().note_bytes(fetch.size(), sys::now());
  if (request.allowance != nullptr) *request.allowance -= fetch.size();
  co_return suitable;
}

void Fetcher::note_read_whole(Handle<Entry> entry) {
  for (const FetchRequest& guess : held_.release_after(entry)) add(guess);
}

Task<bool> Fetcher::transfer(Fetch& fetch) {
  const off_t size = fetch.size();
  const bool is_awaited = fetch.request.is_awaited;
  // What the node's cache has costs the base nothing.
  int64_t* allowance = fetch.is_in_cache ? nullptr : fetch.request.allowance;
  if (allowance != nullptr && held_.hold(fetch.request, size)) co_return false;
  std::optional<KeyedSemaphore::Permit> turn;
  if (!is_awaited) {
    KeyedSemaphore::Permit pass = co_await (size > schedule::kMediumFetch ? large_files_ : medium_files_).enter();
    turn.emplace(std::move(pass));
  }
  if (allowance != nullptr) {
    // What the job is reading now may pay for it.
    while (*allowance < size && is_wanted(fetch) && sys::now() < fetch.started + kLongestWaitForAllowance)
      co_await context_.loop.sleep(5 * kMillisecond);
    if (*allowance < size || !is_wanted(fetch)) co_return false;
    *allowance -= size;
  }
  const auto goes_on = [&] { return !stopped() && is_wanted(fetch); };
  if (!is_awaited && fetch.request.cause != Cause::use && !room_.fits(size)) co_await room_.wait_for(size, goes_on);
  queued_guesses_.erase(fetch.cache_file.serial);
  if (!place(fetch)) co_return false;
  // Nodes that would not wait for their copies would each read the base.
  const bool is_short = size <= schedule::kLargestAwaitedFetch || fetch.source.has_peers();
  const bool is_quick = fetch.is_in_cache || (is_short && (is_awaited || fetch.request.cause != Cause::use));
  std::optional<KeyedSemaphore::Permit> awaited;
  if (!is_awaited) {
    KeyedSemaphore::Permit pass = co_await worth_waiting_for_.enter(is_quick ? fetch.request.entry.serial : 0);
    awaited.emplace(std::move(pass));
  }
  // Once the job has opened the base's file instead, what is read here still spares it the wait.
  const auto wanted = [&] {
    return !stopped() && context_.table.read([&] { return context_.table.alive(fetch.cache_file); });
  };
  bool is_in_cache = fetch.is_in_cache;
  if (!is_in_cache && has_cache()) is_in_cache = co_await fill_cache(fetch.source, wanted);
  bool is_copied = false;
  if (is_in_cache) {
    co_await context_.loop.call_locally("read the cache", [&] {
      const auto append = [&](std::string_view piece) { return write_all(fetch.target.get(), piece) == 0; };
      return is_copied = fetch.source.read_from_cache(append), 0;
    });
  } else {
    const Fd from_peers = co_await copy_from_peers(fetch.source);
    // Hurrying reads the base, which a file that comes from another node is to spare.
    if (is_quick && size > schedule::kMediumFetch && size <= schedule::kLargestAwaitedFetch && !from_peers)
      unhurried_[fetch.request.entry.serial] = size;
    is_copied = co_await copy_whole(fetch.source, from_peers, fetch.target.get(), wanted);
    unhurried_.erase(fetch.request.entry.serial);
  }
  co_return is_copied&& commit(fetch);
}

Task<Fd> Fetcher::copy_from_peers(SourceFile& source) {
  Fd copy;
  if (source.has_peers())
    co_await context_.loop.call_locally("fetch", [&] { return copy = source.copy_from_peers(), 0; });
  co_return copy;
}

// From the base, unless another node has given a copy.
Task<bool> Fetcher::copy_whole(SourceFile& source, const Fd& from_peers, int target, FunctionRef<bool()> wanted) {
  const StepResult step =
      co_await copier_.copy(from_peers ? from_peers.get() : source.fd(), target, source.status().st_size, wanted);
  if (step.failed()) co_return false;
  const long unchanged = co_await context_.loop.call("stat", [&] { return source.is_unchanged() ? 1 : 0; });
  co_return unchanged == 1;
}

// For a source that is open. True if the cache has it afterwards.
Task<bool> Fetcher::fill_cache(SourceFile& source, FunctionRef<bool()> wanted) {
  std::unique_ptr<NodeCache::Draft> draft;
  bool is_there = false;
  co_await context_.loop.call_locally(
      "claim", [&] { return draft = source.claim(), is_there = !draft && source.is_in_cache(), 0; });
  if (!draft) co_return is_there;
  const Fd from_peers = co_await copy_from_peers(source);
  const bool is_copied = co_await copy_whole(source, from_peers, draft->fd(), wanted);
  co_await context_.loop.call_locally("store",
                                      [&] { return is_there = is_copied && draft->commit(), draft.reset(), 0; });
  co_return is_there;
}

Task<> Fetcher::store(Handle<Entry> entry) {
  view::Table& table = context_.table;
  const std::optional<Placed> placed = read_entry(table, entry);
  if (!has_cache() || !placed || placed->entry.local || placed->entry.use.is_altered()) co_return {};
  const KeyedSemaphore::Permit turn = co_await medium_files_.enter();
  SourceFile source{path_of(table, entry), cache_};
  const long is_open = co_await context_.loop.call("fetch", [&] { return source.open() ? 1 : 0; });
  const auto always = [] { return true; };
  if (is_open == 1) co_await fill_cache(source, always);
  if (source.fd() >= 0) co_await context_.loop.close(source.release());
  co_return {};
}

bool Fetcher::place(Fetch& fetch) {
  view::Table& table = context_.table;
  const int64_t size = (fetch.size() + 4095) / 4096 * 4096;
  const std::optional<uint8_t> tier = is_wanted(fetch) ? room_.choose_tier(size) : std::nullopt;
  if (!tier) return false;
  fetch.target_path = view::path_in_tier(table, fetch.cache_file, *tier, Kind::file);
  fetch.target = Fd{sys::open(AT_FDCWD, fetch.target_path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              (fetch.source.status().st_mode & 0777) | S_IRUSR)};
  Transaction tx{table};
  if (!table.alive(fetch.cache_file)) return false;
  tx.edit(fetch.cache_file.ref).tier = *tier;
  struct stat full {};
  full.st_blocks = size / 512;
  view::charge(tx, fetch.cache_file.ref, full);
  if (fetch.request.cause != Cause::use) room_.add_unused(fetch.cache_file, size);
  return static_cast<bool>(fetch.target);
}

bool Fetcher::commit(Fetch& fetch) {
  view::Table& table = context_.table;
  const struct stat& status = fetch.source.status();
  const std::array<timespec, 2> times{status.st_atim, status.st_mtim};
  struct stat local {};
  if (sys::call(SYS_utimensat, fetch.target.get(), nullptr, times.data(), 0) != 0 ||
      sys::fstat(fetch.target.get(), local) != 0)
    return false;
  fetch.target = Fd{};
  const Ref<Entry> ref = fetch.request.entry.ref;
  Transaction tx{table};
  if (!table.alive(fetch.cache_file)) return false;
  // The edit comes first, so that a job which is about to change the file finds either the copy or its own mark heeded.
  Entry& entry = tx.edit(ref);
  if (!view::may_be_cached(table, entry) || table.header().changed_inodes.may_have(status.st_ino) || !tx.admit())
    return false;
  // The path that was opened must still be this name's, and nothing newer may be known of the file.
  const view::Version version = view::Version::of(status);
  const bool overtaken = tx[ref].checked_at > fetch.started && !tx[ref].version.matches(version);
  if (overtaken || table.state().distrust_before >= fetch.started || absolute_path(table, ref) != fetch.source.path() ||
      !view::has_stayed_put(table, ref, fetch.started))
    return false;
  entry.version = version;
  entry.checked_at = std::max(entry.checked_at, fetch.started);
  Local& cached = tx.edit(fetch.cache_file.ref);
  cached.shown = {status.st_dev, view::shown_inode(table, view::Identity::of(status))};
  cached.relinked_at = to_nanoseconds(status.st_ctim);
  cached.source.end_fill(fetch.source.is_doubtful());
  view::map_local(tx, fetch.cache_file.ref, view::Identity::of(local));
  view::remember_status(tx, ref, status);
  view::index_copy(tx, fetch.cache_file.ref);
  view::Report& report = table.header().report;
  ++(cached.source.is_prefetched() ? report.files_prefetched : report.files_copied_on_use);
  if (cached.source.is_prefetched()) report.bytes_prefetched += status.st_size;
  if (fetch.source.came_from_cache() && (fetch.is_read || fetch.is_in_cache)) {
    ++report.files_from_cache;
    report.bytes_from_cache += status.st_size;
  }
  return true;
}

Task<> Fetcher::await(Handle<Entry> entry) {
  if (context_.loop.limiter().has_caps()) co_return {};  // the job has none
  if (const auto size = unhurried_.extract(entry.serial)) context_.loop.spawn(hurry(entry, size.mapped()));
  // Among nodes the wait can be for a file of any size, and results must not stay unsaved for that long.
  const bool is_brief = !view::has_peers(context_.table);
  if (is_brief) flushes_.yield(true);
  const KeyedSemaphore::Permit pass = co_await worth_waiting_for_.enter(entry.serial);
  if (is_brief) flushes_.yield(false);
  co_return {};
}

// A copy keeps few requests in flight, so as not to hold up the job's own. That is no concern while the job waits for
// it.
Task<> Fetcher::hurry(Handle<Entry> entry, off_t size) {
  const std::string path = path_of(context_.table, entry);
  co_await context_.loop.call("fetch", [&] {
    const Fd file{sys::open(AT_FDCWD, path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)};
    if (file) request_pages(file.get(), 0, size);
    return 0;
  });
  co_return {};
}

}  // namespace sea::mover
