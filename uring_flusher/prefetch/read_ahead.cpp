#include "uring_flusher/prefetch/read_ahead.h"

#include "view/read_cache.h"

namespace sea::mover {

void ReadAhead::note_read(Handle<Entry> entry, bool was_fetched) {
  view::Table& table = context_.table;
  const std::optional<Placed> placed = read_entry(table, entry);
  if (!placed || table.settings().reads_ahead == 0) return;
  const auto parent_of = [&](Handle<Entry> child) { return read_entry(table, child).value_or(Placed{}).parent; };
  const Handle<Entry> above = parent_of(placed->parent);
  const auto is_sibling = [&](Handle<Entry> other) { return above && parent_of(other) == above; };
  const Streams::Advice advice =
      streams_.note_read(placed->parent, placed->name, was_fetched, table.header().bytes_read, is_sibling);
  if (advice.moved_on) context_.loop.spawn(start_next_directories(advice.stream));
  if (advice.start) context_.loop.spawn(start(advice.stream));
  spend();
}

Task<> ReadAhead::start(Streams::StreamPointer stream) {
  if (std::exchange(stream->started, true)) co_return {};
  view::Table& table = context_.table;
  const auto names = co_await scanner_.list(stream->directory, schedule::kLargestDirectory);
  Streams::fill(*stream, names, [&](const DirectoryScanner::Name& each) {
    return each.kind == Kind::file &&
           table.read([&] { return view::action_at(table, stream->directory.ref, each.name); }) != Action::direct;
  });
  spend();
  co_return {};
}

Task<> ReadAhead::start_next_directories(Streams::StreamPointer stream) {
  const std::optional<Placed> placed = read_entry(context_.table, stream->directory);
  if (!placed) co_return {};
  const auto names = co_await scanner_.list(placed->parent, schedule::kLargestDirectory);
  const auto is_directory = [](const DirectoryScanner::Name& each) { return each.kind == Kind::directory; };
  for (const auto& next : streams_.next_directories(stream, placed->name, names, is_directory))
    context_.loop.spawn(start(next));
  co_return {};
}

void ReadAhead::spend() {
  view::Table& table = context_.table;
  streams_.spend([&](Handle<Entry> entry) {
    const bool is_wanted = table.read([&] {
      return table.alive(entry) && !table[entry.ref].cache_file && view::may_be_cached(table, table[entry.ref]);
    });
    if (is_wanted) fetcher_.add(entry, &streams_.bytes_allowed());
    return is_wanted;
  });
}

}  // namespace sea::mover
