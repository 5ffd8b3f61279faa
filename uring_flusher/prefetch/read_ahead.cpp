#include "uring_flusher/prefetch/read_ahead.h"

#include "view/read_cache.h"

namespace sea::mover {
namespace {

constexpr uint32_t kReadsToStart = 2;
constexpr size_t kMostStreams = 32;
constexpr size_t kLargestDirectory = 50'000;
constexpr size_t kDirectoriesAhead = 3;
// Of what the job reads between two opens, this much at most is taken to be the first file.
constexpr uint64_t kLargestCredit = 64 << 20;
// Reads smaller than this are not counted one by one.
constexpr int64_t kCreditPerFile = 64 << 10;
// A job that changes its ways cannot spend all that it has saved.
constexpr int64_t kMostFilesAllowed = 256;
constexpr int64_t kMostBytesAllowed = 512 << 20;

// Numbered files such as "IM.0001" and "IM.0002" are of one kind.
std::string suffix_of(const std::string& name) {
  const size_t dot = name.rfind('.');
  const bool has_suffix =
      dot != std::string::npos && name.find_first_not_of("0123456789", dot + 1) != std::string::npos;
  return has_suffix ? name.substr(dot) : "";
}

}  // namespace

ReadAhead::StreamPointer ReadAhead::stream_for(Handle<Entry> directory, const std::string& suffix) {
  const auto found = std::find_if(streams_.begin(), streams_.end(), [&](const StreamPointer& stream) {
    return stream->directory == directory && stream->suffix == suffix;
  });
  if (found != streams_.end()) return *found;
  if (streams_.size() == kMostStreams) streams_.pop_back();
  return streams_.emplace_front(std::make_shared<Stream>(Stream{directory, suffix}));
}

void ReadAhead::note_read(Handle<Entry> entry, bool was_fetched) {
  view::Table& table = context_.table;
  const std::optional<Placed> placed = read_entry(table, entry);
  if (!placed || table.settings().reads_ahead == 0) return;
  const uint64_t before = std::exchange(bytes_read_, table.header().bytes_read);
  const int64_t credit = static_cast<int64_t>(std::min(bytes_read_ - before, kLargestCredit)) + kCreditPerFile;
  bytes_allowed_ = std::min(bytes_allowed_ + 2 * credit, kMostBytesAllowed);
  files_allowed_ = std::min(files_allowed_ + (was_fetched ? 3 : 1), kMostFilesAllowed);

  const StreamPointer stream = stream_for(placed->parent, suffix_of(placed->name));
  const Handle<Entry> above = read_entry(table, placed->parent).value_or(Placed{}).parent;
  if (++stream->reads == 1) {
    // The job has gone on from one directory to the next beside it.
    const auto is_earlier_sibling = [&](const StreamPointer& other) {
      return other != stream && other->reads > 0 && other->suffix == stream->suffix &&
             read_entry(table, other->directory).value_or(Placed{}).parent == above;
    };
    const bool continues = above && std::any_of(streams_.begin(), streams_.end(), [&](const StreamPointer& other) {
                             return is_earlier_sibling(other) && other->reads > kReadsToStart;
                           });
    if (continues) context_.loop.spawn(start_next_directories(stream));
    if (continues && !stream->started) context_.loop.spawn(start(stream));
  }
  stream->last_name = placed->name;
  streams_.remove(stream);
  streams_.push_front(stream);
  if (stream->reads == kReadsToStart) context_.loop.spawn(start(stream));
  spend();
}

Task<> ReadAhead::start(StreamPointer stream) {
  if (std::exchange(stream->started, true)) co_return {};
  view::Table& table = context_.table;
  std::vector<DirectoryScanner::Name> names = co_await scanner_.list(stream->directory, kLargestDirectory);
  std::erase_if(names, [&](const DirectoryScanner::Name& each) {
    return each.kind != Kind::file || suffix_of(each.name) != stream->suffix ||
           table.read([&] { return view::action_at(table, stream->directory.ref, each.name); }) == Action::direct;
  });
  std::stable_partition(names.begin(), names.end(),
                        [&](const DirectoryScanner::Name& each) { return each.name > stream->last_name; });
  for (const DirectoryScanner::Name& each : names) stream->pending.push_back(each.entry);
  spend();
  co_return {};
}

Task<> ReadAhead::start_next_directories(StreamPointer stream) {
  const std::optional<Placed> placed = read_entry(context_.table, stream->directory);
  if (!placed) co_return {};
  std::vector<DirectoryScanner::Name> names = co_await scanner_.list(placed->parent, kLargestDirectory);
  std::erase_if(names, [&](const DirectoryScanner::Name& each) {
    return each.kind != Kind::directory || each.name <= placed->name;
  });
  names.resize(std::min(names.size(), kDirectoriesAhead));
  // Each goes just behind the one before, so the nearest is served first.
  std::vector<StreamPointer> ahead{stream};
  for (const DirectoryScanner::Name& each : names) ahead.push_back(stream_for(each.entry, stream->suffix));
  for (size_t index = ahead.size(); index-- > 0;) {
    streams_.remove(ahead[index]);
    streams_.push_front(ahead[index]);
  }
  for (const StreamPointer& next : ahead) context_.loop.spawn(start(next));
  co_return {};
}

void ReadAhead::spend() {
  view::Table& table = context_.table;
  for (const StreamPointer& stream : streams_) {
    for (; files_allowed_ > 0 && !stream->pending.empty(); stream->pending.pop_front()) {
      const Handle<Entry> entry = stream->pending.front();
      if (!table.read([&] {
            return table.alive(entry) && !table[entry.ref].copy && view::may_be_cached(table, table[entry.ref]);
          }))
        continue;
      --files_allowed_;
      fetcher_.add(entry, &bytes_allowed_);
    }
  }
}

}  // namespace sea::mover
