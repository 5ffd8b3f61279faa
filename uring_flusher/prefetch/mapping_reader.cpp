#include "uring_flusher/prefetch/mapping_reader.h"

#include <memory>

namespace sea::mover {
namespace {

constexpr size_t kMostMappedFiles = 1024;
constexpr size_t kPiecesAtOnce = 4;
// A job that has not missed a page for this long has what it needs, or has gone on to something else.
constexpr Nanoseconds kLongestCalm = kSecond;

}  // namespace

void MappingReader::note_miss(Handle<Entry> entry, int64_t offset) {
  const std::optional<Placed> placed = read_entry(context_.table, entry);
  if (!placed || placed->entry.local || placed->entry.on_base != Kind::file || fetcher_.stopped()) return;
  if (files_.size() >= kMostMappedFiles)
    std::erase_if(files_, [](const auto& each) { return !each.second.is_being_read; });
  MappedFile& file = files_[entry.serial];
  file.missed_at = sys::now();
  // The pages count in the job's memory.
  const int64_t budget = fetcher_.room().budget();
  for (const int64_t piece : file.density.note_miss(offset, placed->entry.version.size, budget))
    file.pieces.push_back(piece);
  if (!file.pieces.empty() && !std::exchange(file.is_being_read, true)) context_.loop.spawn(read(entry));
}

Task<> MappingReader::read(Handle<Entry> entry) {
  MappedFile& file = files_.at(entry.serial);
  RangeSource source = co_await RangeSource::open(context_, entry);
  auto read_pieces = [&](size_t) -> Task<> {
    const auto buffer = std::make_unique_for_overwrite<char[]>(MissDensity::kPiece);
    while (!file.pieces.empty() && !fetcher_.stopped() && sys::now() < file.missed_at + kLongestCalm &&
           is_still_base_file(context_.table, entry)) {
      const int64_t offset = file.pieces.front();
      file.pieces.pop_front();
      if (offset < source.size)
        co_await context_.loop.read(source.file.get(), buffer.get(), MissDensity::kPiece, offset, false);
    }
    co_return {};
  };
  co_await in_parallel(kPiecesAtOnce, kPiecesAtOnce, read_pieces);
  for (const int64_t piece : std::exchange(file.pieces, {})) file.density.take_back(piece);
  file.is_being_read = false;
  if (source.file) co_await context_.loop.close(source.file.release());
  co_return {};
}

}  // namespace sea::mover
