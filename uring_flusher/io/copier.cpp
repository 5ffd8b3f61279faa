#include "uring_flusher/io/copier.h"

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <optional>

namespace sea::mover {
namespace {

constexpr off_t kChunk = 1 << 20;
constexpr uint32_t kSmallChunk = 64 << 10;
constexpr size_t kLargeBuffers = 24;
constexpr size_t kLanes = 4;  // chunks of one file in flight
// Bounds the dirty pages that count against the job's memory, and how long any one sync can take.
constexpr off_t kSyncEvery = 64 << 20;

}  // namespace

Task<StepResult> write_whole(Loop& loop, int fd, std::string& bytes, off_t offset) {
  for (size_t sent = 0; sent < bytes.size();) {
    const long put =
        co_await loop.write(fd, &bytes[sent], static_cast<uint32_t>(bytes.size() - sent), offset + sent, false);
    if (put <= 0) co_return StepResult{put < 0 ? put : -ENOSPC, "write"};
    sent += put;
  }
  co_return StepResult{};
}

long cause_of_lost_write(int fd, off_t size) {
  constexpr size_t kBlock = 4096;
  alignas(kBlock) static constexpr std::array<char, kBlock> kZeros{};
  const Fd direct{sys::open(AT_FDCWD, descriptor_path(fd).c_str(), O_WRONLY | O_DIRECT | O_CLOEXEC)};
  const long result = sys::call(SYS_pwrite64, direct.get(), kZeros.data(), kBlock, (size / kBlock + 1) * kBlock);
  return result == -EDQUOT || result == -ENOSPC || result == -ESTALE || result == -EFBIG ? result : -EIO;
}

struct Copier::Transfer {
  int from;
  int to;
  off_t size;
  FunctionRef<bool()> wanted;
  Fingerprints* prints;
  off_t next = 0;
  off_t data_end = 0;
  off_t written_end = 0;
  off_t unsynced = 0;
  StepResult failure;

  // The next stretch of data, or an empty one at the end.
  std::pair<off_t, uint32_t> take_chunk() {
    if (next >= data_end && next < size) {
      const long data = sys::seek(from, next, SEEK_DATA);
      const long hole = data >= 0 ? sys::seek(from, data, SEEK_HOLE) : size;
      next = data >= 0 ? data : data == -ENXIO ? size : next;
      data_end = hole >= 0 ? std::min<off_t>(hole, size) : size;
    }
    const off_t start = next;
    next = std::max(start, std::min(data_end, start + kChunk));
    return {start, static_cast<uint32_t>(next - start)};
  }
};

Copier::Copier(Loop& loop, Source source) : loop_{loop}, source_{source}, large_buffers_{loop, kLargeBuffers} {}

Task<StepResult> Copier::copy_chunk(Transfer& transfer, off_t offset, uint32_t size) {
  const auto buffer = std::make_unique_for_overwrite<char[]>(size);
  for (uint32_t done = 0; done < size;) {
    const long got =
        co_await loop_.read(transfer.from, buffer.get(), size - done, offset + done, source_ == Source::tier);
    if (got < 0) co_return StepResult{got, "read"};
    // The job says that it is truncating before it does, so bytes that are still wanted are of the same version.
    if (got == 0 || !transfer.wanted()) co_return StepResult::superseded();
    if (transfer.prints != nullptr) transfer.prints->add(offset + done, {buffer.get(), static_cast<size_t>(got)});
    for (long sent = 0; sent < got;) {
      const long put = co_await loop_.write(transfer.to, buffer.get() + sent, static_cast<uint32_t>(got - sent),
                                            offset + done + sent, source_ == Source::base);
      if (put <= 0) co_return StepResult{put < 0 ? put : -ENOSPC, "write"};
      sent += put;
    }
    done += static_cast<uint32_t>(got);
    bytes_copied_ += got;
    transfer.written_end = std::max<off_t>(transfer.written_end, offset + done);
  }
  if (source_ == Source::base || (transfer.unsynced += size) < kSyncEvery) co_return StepResult{};
  transfer.unsynced = 0;
  const long synced = co_await loop_.sync(transfer.to);
  co_return StepResult{excuse_unsupported_sync(synced), "sync"};
}

Task<> Copier::copy_chunks(Transfer& transfer) {
  while (!transfer.failure.failed()) {
    const std::pair<off_t, uint32_t> chunk = transfer.take_chunk();
    if (chunk.second == 0) break;
    std::optional<KeyedSemaphore::Permit> buffer;
    if (chunk.second > kSmallChunk) {
      KeyedSemaphore::Permit pass = co_await large_buffers_.enter();
      buffer.emplace(std::move(pass));
      while (yields_ > 0) co_await loop_.sleep(kMillisecond);
    }
    StepResult step = StepResult::superseded();
    if (transfer.wanted()) step = co_await copy_chunk(transfer, chunk.first, chunk.second);
    if (step.failed()) transfer.failure = step;
  }
  co_return {};
}

Task<StepResult> Copier::copy(int from, int to, off_t size, FunctionRef<bool()> wanted, Options options) {
  Transfer transfer{from, to, size, wanted, options.prints, options.start};
  const LinkMeter::Transfer timed{loop_.meter(), source_ == Source::base ? size : 0};
  // Asking the base for its holes would block.
  if (source_ == Source::base || options.fills_holes) transfer.data_end = size;
  const size_t lanes = size <= kChunk || options.start > 0 ? 1 : source_ == Source::base ? 2 * kLanes : kLanes;
  auto lane = [&](size_t) { return copy_chunks(transfer); };
  co_await in_parallel(lanes, lanes, lane);
  if (transfer.failure.failed() || transfer.written_end == size || options.fills_holes) co_return transfer.failure;
  // It ends in a hole, unless it has been truncated.
  if (sys::seek(from, 0, SEEK_END) < size) co_return StepResult::superseded();
  const long extended = co_await loop_.call("extend", [&] { return sys::call(SYS_ftruncate, to, size); });
  co_return StepResult{extended, "extend"};
}

}  // namespace sea::mover
