#include "uring_flusher/prefetch/read_ahead.h"

#include "table/walk.h"
#include "view/read_cache.h"

namespace sea::mover {

void ReadAhead::note_read(const Placed& file, bool was_fetched) {
  view::Table& table = context_.table;
  const Placed directory = read_entry(table, file.parent).value_or(Placed{});
  const bool was_listed = table.read([&] { return table[directory.entry.directory].job_listed; });
  const Streams::Advice advice = streams_.note_read({file.parent, directory.parent, file.name, was_fetched, was_listed},
                                                    table.header().bytes_read);
  if (is_futile()) return;
  if (advice.moved_on) context_.loop.spawn(start_next_directories(advice.stream));
  if (advice.start) context_.loop.spawn(start(advice.stream));
  spend();
}

// A job that walks a tree lists one subdirectory after another. Each time that their number has doubled, a few times as
// many are listed ahead of it.
void ReadAhead::note_listing(Handle<Entry> directory) {
  constexpr size_t kFewest = 4;
  const Handle<Entry> parent = read_entry(context_.table, directory).value_or(Placed{}).parent;
  const size_t listed = parent ? ++listed_below_[parent.serial] : 0;
  if (listed >= kFewest && (std::has_single_bit(listed) || listed % kDepth == 0))
    context_.loop.spawn(list_beside(parent));
}

Task<> ReadAhead::list_beside(Handle<Entry> parent) {
  view::Table& table = context_.table;
  const size_t most = std::min(8 * listed_below_[parent.serial], 2 * kDepth);
  std::vector<Handle<Entry>> unlisted;
  if (Transaction tx{table}; table.alive(parent) && view::directory_of(table, parent.ref).job_listed) {
    view::for_each_child(tx, parent, [&](Ref<Entry> child) {
      const bool is_unlisted = tx[child].on_base == Kind::directory && view::directory_of(table, child).listed_at == 0;
      if (is_unlisted && unlisted.size() < most) unlisted.push_back(table.handle(child));
    });
  }
  auto list = [&](size_t index) -> Task<> {
    if (!fetcher_.stopped()) co_await scanner_.list(unlisted[index], schedule::kLargeDirectory);
    co_return {};
  };
  co_await in_parallel(unlisted.size(), kDepth / 8, list);
  co_return {};
}

Task<> ReadAhead::start(Streams::StreamPointer stream) {
  if (std::exchange(stream->started, true)) co_return {};
  view::Table& table = context_.table;
  const size_t known = table.read([&] { return view::directory_of(table, stream->directory.ref).children; });
  const auto names = co_await scanner_.list(stream->directory, std::max(known, Streams::most_names(*stream)));
  streams_.fill(stream, names, [&](const DirectoryScanner::Name& each) { return each.kind == Kind::file; });
  spend();
  co_return {};
}

Task<> ReadAhead::start_next_directories(Streams::StreamPointer stream) {
  const std::optional<Placed> placed = read_entry(context_.table, stream->directory);
  if (!placed) co_return {};
  const auto names = co_await scanner_.list(placed->parent, schedule::kLargeDirectory);
  const auto is_directory = [](const DirectoryScanner::Name& each) { return each.kind == Kind::directory; };
  for (const auto& next : streams_.next_directories(stream, placed->name, names, is_directory))
    context_.loop.spawn(start(next));
  co_return {};
}

void ReadAhead::spend() {
  view::Table& table = context_.table;
  if (streams_.bytes_allowed() <= 0 || is_futile()) return;
  streams_.spend([&](Handle<Entry> entry) {
    const bool is_wanted = table.read([&] {
      return table.alive(entry) && !table[entry.ref].cache_file && view::may_be_cached(table, table[entry.ref]);
    }) && keeper_.is_worth_copying(entry);
    if (is_wanted) fetcher_.add({entry, FetchRequest::Cause::guess, INT64_MAX, &streams_.bytes_allowed()});
    return is_wanted;
  });
}

}  // namespace sea::mover
