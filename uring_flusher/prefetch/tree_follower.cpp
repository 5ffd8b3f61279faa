#include "uring_flusher/prefetch/tree_follower.h"

#include "table/areas.h"
#include "view/read_cache.h"

namespace sea::mover {
namespace {

using WalkId = schedule::TreeWalk::Id;

constexpr size_t kStepsBeforeListing = 8;
// A job that comes back to a directory only after more steps than this is jumping about.
constexpr uint64_t kLongestAbsence = 8;
// The size of a directory shows only as it is listed, so listings are paid for by the name, out of what the job earns.
constexpr int64_t kNamesListedForEachStep = 32;
constexpr int64_t kNamesListedForEachListed = 8;
constexpr int64_t kSmallestListing = 256;
constexpr int64_t kCostOfFailedListing = 4096;
constexpr size_t kMostVisited = 16'384;
constexpr int64_t kNamesLearnedForEachStep = 16;

WalkId id_in_walk(Handle<Entry> entry) { return std::bit_cast<WalkId>(entry); }

}  // namespace

void TreeFollower::note(Step step, Handle<Entry> entry) {
  view::Table& table = context_.table;
  // The ImportFollower knows better what software will want.
  if (table.read([&] { return !table.alive(entry) || view::is_in_software_tree(table, entry.ref); })) return;
  // With these the job lists each directory anew, whatever is known of it.
  if (step == Step::list && (table.settings().has_direct_rule || table.settings().spans_nodes)) return;
  earn_listings(step == Step::list ? kSmallestListing + kNamesListedForEachListed * names_in(entry)
                                   : kNamesListedForEachStep);
  std::vector<Handle<Entry>> missing = missing_listings(step, entry);
  if (missing.empty()) return record(step, entry);
  context_.loop.spawn(list_and_record(std::move(missing), step, entry));
}

void TreeFollower::earn_listings(int64_t names) {
  may_list_ =
      std::clamp<int64_t>(may_list_ + names, -kCostOfFailedListing, kListingsAtOnce * schedule::kLargeDirectory);
}

// A job that names its files, as make does, lists nothing. Once it has come to several names in a directory, the
// directories from there down to this entry are listed for it. That happens for a few names each time that their number
// has doubled, which is enough for the walk to take over if the job keeps to an order.
std::vector<Handle<Entry>> TreeFollower::missing_listings(Step step, Handle<Entry> entry) {
  if (visited_.size() >= kMostVisited) visited_.clear();
  ++steps_;
  std::vector<Handle<Entry>> unlisted;
  size_t wanted = 0;
  for (Handle<Entry> below = entry, at; (at = parent_of(below)); below = at) {
    if (!is_listed(at)) unlisted.push_back(at);
    Visits& visits = visited_[at.serial];
    visits.was_taken[step] = true;
    visits.names += std::exchange(visits.last, below) != below ? 1 : 0;
    if (std::exchange(visits.last_step, steps_) + kLongestAbsence < steps_) visits.steps_in_a_row = 0;
    if (++visits.steps_in_a_row >= kStepsBeforeListing && visits.names >= 2 &&
        visits.names - std::bit_floor(visits.names) < kStepsBeforeListing / 2)
      wanted = unlisted.size();
  }
  unlisted.resize(wanted);
  return unlisted;
}

Task<> TreeFollower::list_and_record(std::vector<Handle<Entry>> directories, Step step, Handle<Entry> entry) {
  auto list_at = [&](size_t index) { return list(directories[index], std::ssize(directories)); };
  co_await in_parallel(directories.size(), kDepth / 8, list_at);
  record(step, entry);
  co_return {};
}

void TreeFollower::record(Step step, Handle<Entry> entry) {
  walk_.forget_if_full();
  may_learn_ += kNamesLearnedForEachStep;
  // The summary counts the files that were read ahead by their copies.
  const bool was_ready = step == Step::list
                             ? walk_.has_listing(id_in_walk(entry))
                             : step == Step::look && read_entry(context_.table, entry).value_or(Placed{}).entry.status;
  if (step == Step::list) learn(entry);
  Handle<Entry> lowest_known;
  for (Handle<Entry> below = entry, at; (at = parent_of(below)); below = at) {
    if (may_learn_ > 0 && is_listed(at)) may_learn_ -= static_cast<int64_t>(learn(at));
    if (!lowest_known && walk_.has_name(id_in_walk(below))) lowest_known = below;
  }
  if (walk_.note(step, id_in_walk(lowest_known), sys::now()) && was_ready)
    context_.table.header().report.requests_made_ahead += step == Step::list ? 2 : 1;
  look_ahead_soon();
}

Handle<Entry> TreeFollower::parent_of(Handle<Entry> entry) const {
  view::Table& table = context_.table;
  return table.read([&] { return table.alive(entry) ? table.handle(table[entry.ref].parent) : Handle<Entry>{}; });
}

bool TreeFollower::is_listed(Handle<Entry> directory) const {
  view::Table& table = context_.table;
  return table.read([&] { return table[table[directory.ref].directory].listed_at != 0; });
}

int64_t TreeFollower::names_in(Handle<Entry> directory) const {
  view::Table& table = context_.table;
  return table.read([&] { return table[table[directory.ref].directory].children; });
}

// Gives the number of names that were new to the walk.
size_t TreeFollower::learn(Handle<Entry> directory) {
  if (walk_.has_listing(id_in_walk(directory))) return 0;
  view::Table& table = context_.table;
  const std::vector<DirectoryScanner::Name> names = scanner_.known_names(directory, schedule::kLargeDirectory);
  std::vector<schedule::TreeWalk::Listed> listed;
  for (const DirectoryScanner::Name& each : names) {
    const auto steps_taken = [&] {
      const Entry& entry = table[each.entry.ref];
      if (const auto visits = visited_.find(entry.serial); visits != visited_.end()) return visits->second.was_taken;
      return std::array{table[entry.directory].job_listed, entry.was_looked_at, entry.was_read};
    };
    if (each.kind == Kind::file || each.kind == Kind::directory)
      listed.push_back({id_in_walk(each.entry), each.name, each.kind == Kind::directory, table.read(steps_taken)});
  }
  uint32_t depth = 0;
  for (Handle<Entry> at = directory; (at = parent_of(at));) ++depth;
  walk_.add_listing(id_in_walk(directory), depth, listed);
  return names.size();
}

void TreeFollower::look_ahead_soon() {
  has_news_ = true;
  if (!std::exchange(is_looking_ahead_, true)) context_.loop.spawn(look_ahead());
}

Task<> TreeFollower::look_ahead() {
  while (std::exchange(has_news_, false) && !fetcher_.stopped()) {
    const Nanoseconds started = sys::now();
    walk_.look_ahead(started, [&](Step step, WalkId id) { return guess(step, std::bit_cast<Handle<Entry>>(id)); });
    // A job that finds all it wants in the table has news every few microseconds.
    co_await context_.loop.sleep(std::max(8 * (sys::now() - started), kMillisecond));
  }
  is_looking_ahead_ = false;
  co_return {};
}

bool TreeFollower::guess(Step step, Handle<Entry> entry) {
  if (step == Step::read) return read_ahead_.guess(entry);
  if (step == Step::list) return context_.loop.spawn(list(entry, kListingsAtOnce)), true;
  if (!needs_look(entry)) return false;
  looks_.add(parent_of(entry).serial, {entry, FetchRequest::Cause::guess});
  if (lookers_ < kDepth / 4) ++lookers_, context_.loop.spawn(make_looks());
  return true;
}

// `sharers` is how many listings may be drawing on the allowance at once.
Task<> TreeFollower::list(Handle<Entry> directory, int64_t sharers) {
  const KeyedSemaphore::Permit turn = co_await listings_.enter();
  if (!is_listed(directory)) {
    const int64_t most = std::clamp<int64_t>(may_list_ / sharers, kSmallestListing, schedule::kLargeDirectory);
    // One that has proved too large is tried again only with twice the room.
    int64_t& tried = visited_[directory.serial].most_names_tried;
    if (fetcher_.stopped() || may_list_ <= 0 || most < 2 * tried) co_return {};
    tried = most;
    // In this order, since FUSE forgets a directory's attributes when it is listed.
    co_await scanner_.examine(directory);
    if (fetcher_.stopped()) co_return {};
    const bool has_names = co_await scanner_.learn_names(directory, most);
    earn_listings(has_names ? -names_in(directory) : -std::max(most, kCostOfFailedListing));
    if (!has_names) co_return {};
  }
  learn(directory);
  look_ahead_soon();
  co_return {};
}

bool TreeFollower::needs_look(Handle<Entry> entry) const {
  view::Table& table = context_.table;
  return table.read([&] {
    const Entry& file = table[entry.ref];
    return table.alive(entry) && !file.was_looked_at && !file.status && !file.cache_file &&
           view::may_be_cached(table, file);
  });
}

Task<> TreeFollower::make_looks() {
  while (looks_.size() > 0 && !fetcher_.stopped()) {
    const std::pair<uint32_t, FetchRequest> next = looks_.take(true);
    if (needs_look(next.second.entry)) co_await rechecker_.look_at(next.second.entry, Rechecker::IfLinked::forget);
    looks_.end(next.first);
  }
  --lookers_;
  co_return {};
}

}  // namespace sea::mover
