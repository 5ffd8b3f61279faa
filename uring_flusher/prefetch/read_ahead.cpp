#include "uring_flusher/prefetch/read_ahead.h"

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

bool ReadAhead::guess(Handle<Entry> entry) {
  view::Table& table = context_.table;
  const bool is_wanted = may_guess() && table.read([&] {
    return table.alive(entry) && !table[entry.ref].cache_file && view::may_be_cached(table, table[entry.ref]);
  }) && keeper_.is_worth_copying(entry);
  if (is_wanted) fetcher_.add({entry, FetchRequest::Cause::guess, INT64_MAX, &streams_.bytes_allowed()});
  return is_wanted;
}

void ReadAhead::spend() {
  if (may_guess()) streams_.spend(std::bind_front(&ReadAhead::guess, this));
}

}  // namespace sea::mover
