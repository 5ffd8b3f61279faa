#include "uring_flusher/prefetch/copy_keeper.h"

#include <bit>

#include "policies/schedule/space_limits.h"
#include "table/areas.h"
#include "view/peers.h"
#include "view/read_cache.h"
#include "view/usage.h"

namespace sea::mover {
namespace {

using Cause = FetchRequest::Cause;

constexpr Nanoseconds kLookEvery = 50 * kMillisecond;
constexpr Nanoseconds kLongestRead = 600 * kSecond;
constexpr size_t kMostFollowed = 1024;
constexpr size_t kMostMisses = 1 << 20;

}  // namespace

Task<> CopyKeeper::fetch_for_job(Handle<Entry> entry, bool is_library) {
  view::Table& table = context_.table;
  const auto read = [&] { return read_entry(table, entry).value_or(Placed{}).entry; };
  const Handle<Local> stale = table.read([&] {
    const Ref<Local> copy = table.alive(entry) ? table[entry.ref].cache_file : Ref<Local>{};
    return table[copy].source.is_stale() ? table.handle(copy) : Handle<Local>{};
  });
  if (stale) evictor_.evict(std::vector(1, stale));
  if (!is_library && !read().cache_file) fetcher_.note_input(entry);
  if (!read().cache_file && !is_worth_copying(entry)) co_return {};
  // The loader faults a library in page by page, which costs more than fetching all of a modest one.
  int64_t most_bytes = is_library ? schedule::kMediumFetch : is_worth_fetching(entry) ? schedule::kSmallFetch : 0;
  if (view::has_peers(table) && most_bytes > 0) most_bytes = schedule::kLargestBlindGuess;
  // A job may look at a header long before it loads the file. One that keeps opening a file must not ask each time.
  const auto followed = large_.find(entry.serial);
  const bool follows_peers = view::has_peers(table) && most_bytes > 0 &&
                             (followed == large_.end() || std::has_single_bit(++followed->second.opens));
  // Every node runs the same code, and reads too little of a library in order for the others to go by that.
  if (view::has_peers(table) && (is_library || view::is_code_name(read_entry(table, entry).value_or(Placed{}).name)))
    most_bytes = schedule::kLargestAwaitedFetch;
  // Some clients keep no page cache, or drop it at each open. A copy then costs nothing more only if the job reads it.
  if (const int64_t size = read().version.size;
      size <= schedule::kLargestAwaitedFetch && read_uncopied_.erase(entry.serial) > 0 && has_room_to_keep(entry, size))
    most_bytes = std::max(most_bytes, size);
  const FetchRequest request{.entry = entry,
                             .cause = Cause::use,
                             .most_bytes = most_bytes,
                             .is_awaited = true,
                             .may_follow_peers = follows_peers};
  co_await fetcher_.fetch(request);
  const Entry now = read();
  const bool reads_base = !now.cache_file || table.read([&] { return table[now.cache_file].source.is_filling(); });
  if (!is_library && reads_base) streams_.note_opened(entry, now.version.size);
  view::Version version = now.version;
  if (now.cache_file) {
    // A prefetch that is under way may yet be given up.
    if (!reads_base) co_return {};
    SourceFile source{path_of(table, entry), nullptr};
    co_await context_.loop.call_locally("stat", [&] { return source.look(view::Ask::client), 0; });
    version = view::Version::of(source.status());
  }
  if (version.size <= schedule::kSmallFetch) {
    if (!now.cache_file && version.size > 0 && !has_spare_room()) note_miss(entry);
    co_return {};
  }
  if (large_.size() >= kMostFollowed)
    large_.erase(std::ranges::min_element(large_, {}, [](const auto& each) { return each.second.since; }));
  // Two files that share a tally would each be credited with the other's reading.
  const std::atomic<uint64_t>& tally = view::bytes_read_from(table, version.inode);
  std::erase_if(large_, [&](const auto& each) {
    return each.first != entry.serial && &view::bytes_read_from(table, each.second.version.inode) == &tally;
  });
  large_.try_emplace(entry.serial, LargeFile{entry, version, tally, sys::now(), is_library});
  if (!std::exchange(is_following_, true)) context_.loop.spawn(follow_large_files());
  co_return {};
}

// What the job has read is in the page cache, so copying a file that it has nearly all read costs little, even if it
// never wants the rest. A library that is mapped counts as read only for the sake of later runs.
void CopyKeeper::copy_what_was_read() {
  view::Table& table = context_.table;
  std::erase_if(large_, [&](const auto& each) {
    const LargeFile& file = each.second;
    const auto read = static_cast<int64_t>(view::bytes_read_from(table, file.version.inode) - file.tally);
    if (!read_entry(table, file.entry) || sys::now() > file.since + kLongestRead) return true;
    const int64_t most = file.version.size / 10 * 9;
    const bool is_telling = !file.is_library && file.version.size > schedule::kLargestBlindGuess;
    if (is_telling && read >= std::min(most, file.version.size - view::kReadingStep))
      fetcher_.note_read_whole(file.entry);
    if (!file.is_library && read < most) return false;
    ++copying_;
    context_.loop.spawn(copy(file));
    return true;
  });
}

Task<> CopyKeeper::follow_large_files() {
  for (Nanoseconds pause = kLookEvery; !large_.empty() && !fetcher_.stopped();) {
    const uint64_t read_before = context_.table.header().bytes_read;
    co_await context_.loop.sleep(pause);
    pause = context_.table.header().bytes_read != read_before ? kLookEvery : std::min(2 * pause, kSecond);
    copy_what_was_read();
  }
  is_following_ = false;
  co_return {};
}

Task<> CopyKeeper::copy(LargeFile file) {
  view::Table& table = context_.table;
  co_await fetcher_.store(file.entry);
  const int64_t size = read_entry(table, file.entry).value_or(Placed{}).entry.version.size;
  --copying_;
  if (file.is_library || !has_room_to_keep(file.entry, size)) co_return {};
  const FetchRequest request{
      .entry = file.entry, .cause = Cause::use, .needs_page_cache = !read_uncopied_.contains(file.entry.serial)};
  co_await fetcher_.fetch(request);
  if (read_uncopied_.size() >= kMostMisses) read_uncopied_.clear();
  if (!read_entry(table, file.entry).value_or(Placed{}).entry.cache_file) read_uncopied_.insert(file.entry.serial);
  Handle<Local> copy;
  if (Transaction tx{table}; table.alive(file.entry)) {
    const Ref<Local> ref = tx[file.entry.ref].cache_file;
    if (!ref || tx[ref].source.is_filling() || tx[ref].source.is_used()) co_return {};
    view::use_copy(tx, ref);
    copy = table.handle(ref);
  }
  note_used(copy);
  co_return {};
}

Task<> CopyKeeper::finish() {
  if (fetcher_.has_cache()) copy_what_was_read();
  while (fetcher_.has_cache() && copying_ > 0) co_await context_.loop.sleep(kMillisecond);
  co_return {};
}

bool CopyKeeper::has_spare_room() const {
  const int64_t most = schedule::most_kept(fetcher_.room().capacity());
  return context_.table.state().bytes_kept + fetcher_.room().unused_bytes() +
             std::min(schedule::kSmallFetch, most / 64) <=
         most;
}

// A copy that cannot stay only pushes out another, unless the job keeps opening the file or later runs will want it.
bool CopyKeeper::is_worth_fetching(Handle<Entry> entry) const {
  const auto missed = misses_.find(entry.serial);
  return has_spare_room() || fetcher_.has_cache() ||
         (missed != misses_.end() && missed->second[1] > sys::now() - view::kTrustFor / 8);
}

// The first files to be read stay, and later ones pass through. In every pass over a set each file is read once, so a
// kept one makes way only if it has gone unused while this one was missed twice: the job has then gone on to another
// set.
void CopyKeeper::note_miss(Handle<Entry> entry) {
  if (misses_.size() >= kMostMisses) misses_.clear();
  std::array<Nanoseconds, 2>& missed = misses_[entry.serial];
  if (missed[0] != 0) evictor_.evict_kept(missed[0] - view::kTrustFor);
  missed = {missed[1], sys::now()};
}

bool CopyKeeper::has_room_to_keep(Handle<Entry> entry, int64_t size) {
  const auto fits = [&] {
    return context_.table.state().bytes_kept + size <= schedule::most_kept(fetcher_.room().capacity());
  };
  if (!fits()) note_miss(entry);
  return fits();
}

void CopyKeeper::note_used(Handle<Local> copy) {
  view::Table& table = context_.table;
  fetcher_.room().forget_unused(copy);
  const std::optional<Local> local = read_local(table, copy);
  if (!local || !local->source.is_cache() || local->source.is_kept()) return;
  if (local->source.is_prefetched()) fetcher_.note_input(first_name_of(table, copy));
  const bool is_wanted = table.read([&] { return view::action_of(table, local->first_name); }) != Action::move;
  if (is_wanted && has_room_to_keep(first_name_of(table, copy), local->charged)) {
    if (Transaction tx{table}; table.alive(copy)) {
      tx.edit(copy.ref).source.keep();
      tx.edit_state().bytes_kept += tx[copy.ref].charged;
    }
  }
  evictor_.remember_cache_file(copy);
}

// Files of one format share a suffix. Those with none are taken to be alike only within a directory.
uint64_t CopyKeeper::kind_of(Handle<Entry> entry) const {
  const Placed placed = read_entry(context_.table, entry).value_or(Placed{});
  const std::string_view suffix = suffix_of(placed.name);
  return suffix.empty() ? placed.parent.serial : hash_bytes(suffix, 0);
}

void CopyKeeper::note_locked(Handle<Entry> entry) { locked_kinds_.insert(kind_of(entry)); }

bool CopyKeeper::is_worth_copying(Handle<Entry> entry) const {
  return locked_kinds_.empty() || !locked_kinds_.contains(kind_of(entry));
}

}  // namespace sea::mover
