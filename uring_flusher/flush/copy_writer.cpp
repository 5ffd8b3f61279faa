#include "uring_flusher/flush/copy_writer.h"

#include "uring_flusher/flush/creation.h"

namespace sea::mover {
namespace {

constexpr off_t kLargestAtOnce = 64 << 10;

// Blocks, as does the next.
StepResult copy_small_file(int from, int to, size_t size, std::optional<Fingerprints>& prints) {
  const auto bytes = std::make_unique_for_overwrite<char[]>(size);
  const long got = size == 0 ? 0 : sys::call(SYS_pread64, from, bytes.get(), size, 0);
  if (got < 0) return {got, "read"};
  if (static_cast<size_t>(got) < size) return StepResult::superseded();
  if (prints && size > 0) prints->add(0, {bytes.get(), size});
  for (size_t sent = 0; sent < size;) {
    const long put = sys::call(SYS_pwrite64, to, bytes.get() + sent, size - sent, sent);
    if (put <= 0) return {put < 0 ? put : -ENOSPC, "write"};
    sent += put;
  }
  return {};
}

StepResult close_copy(Fd file, off_t size, StepResult so_far) {
  if (so_far.result == -EIO) so_far = {cause_of_lost_write(file.get(), size), "write"};
  const long closed = sys::close(file.release());
  return so_far.failed() ? so_far : StepResult{closed, "close"};
}

}  // namespace

Task<StepResult> CopyWriter::write(Snapshot& snapshot, Handle<Entry> parent, At at, struct stat& written,
                                   std::optional<KeyedSemaphore::Permit>* turn) {
  if (snapshot.local.kind == Kind::symlink) co_return co_await write_symlink(snapshot, at, written);
  Creation creation{context_, snapshot.local, snapshot.metadata, parent};
  const long opened = co_await creation.make_file(at);
  if (turn != nullptr) turn->reset();
  Fd file{static_cast<int>(opened)};
  if (!file) co_return StepResult{opened, "create"};
  if (snapshot.may_grow && !snapshot.narrowed) snapshot.prints.emplace();
  const struct stat& source = snapshot.metadata.status;
  // A cap counts requests, so under one each must be made on its own.
  const bool is_small = source.st_size <= kLargestAtOnce && source.st_blocks * 512 >= source.st_size &&
                        !snapshot.narrowed && !context_.loop.limiter().has_caps();
  Task<StepResult> filling = is_small ? fill_at_once(snapshot, file, creation.options(), written)
                                      : fill(snapshot, file, creation.options(), written);
  co_return co_await filling;
}

// Handing a step to another thread costs more than most steps of a small file do.
Task<StepResult> CopyWriter::fill_at_once(Snapshot& snapshot, Fd& file, ApplyOptions options, struct stat& written) {
  const off_t size = snapshot.metadata.status.st_size;
  StepResult step{0, "write"};
  const long result = co_await context_.loop.probe("send", [&] {
    step = copy_small_file(snapshot.source.get(), file.get(), size, snapshot.prints);
    if (!step.failed()) step = apply_metadata(snapshot.metadata, file.get(), options, written);
    if (!step.failed()) step = {excuse_unsupported_sync(sys::call(SYS_fsync, file.get())), "sync"};
    return (step = close_copy(std::move(file), size, step)).result;
  });
  if (result >= 0) copier_.count(snapshot.local.charged);  // as the progress line's total counts it
  co_return step.failed() ? step : StepResult{result, "write"};
}

Task<StepResult> CopyWriter::fill(Snapshot& snapshot, Fd& file, ApplyOptions options, struct stat& written) {
  Loop& loop = context_.loop;
  view::Table& table = context_.table;
  const off_t size = snapshot.metadata.status.st_size;
  const auto wanted = [&] { return table.read([&] { return snapshot.is_current(table); }); };
  const LinkMeter::Transfer timed{loop.meter(), snapshot.narrowed ? 0 : std::min<off_t>(size, snapshot.local.charged)};
  const Copier::Options how{0, snapshot.prints ? &*snapshot.prints : nullptr};
  StepResult step;
  if (snapshot.narrowed)
    step = co_await write_narrowed(loop, *snapshot.narrowed, snapshot.source.get(), file.get(), wanted);
  if (!snapshot.narrowed) step = co_await copier_.copy(snapshot.source.get(), file.get(), size, wanted, how);
  if (!step.failed()) {
    step.result = co_await loop.call("set metadata", [&] {
      return (step = apply_metadata(snapshot.metadata, file.get(), options, written)).result;
    });
  }
  if (!step.failed()) {
    const long synced = co_await loop.sync(file.get());
    step = {excuse_unsupported_sync(synced), "sync"};
  }
  const long closed =
      co_await loop.call("close", [&] { return (step = close_copy(std::move(file), size, step)).result; });
  co_return step.failed() ? step : StepResult{closed, "close"};
}

Task<StepResult> CopyWriter::write_symlink(Snapshot& snapshot, At at, struct stat& written) {
  const struct stat& source = snapshot.metadata.status;
  const long result = co_await context_.loop.call("symlink", [&]() -> long {
    if (const long error = sys::call(SYS_symlinkat, snapshot.link_target.c_str(), at.dir, at.path)) return error;
    // Not every file system keeps these for a link.
    const std::array<timespec, 2> times{source.st_atim, source.st_mtim};
    sys::call(SYS_utimensat, at.dir, at.path, times.data(), AT_SYMLINK_NOFOLLOW);
    const int error = sys::stat(at.dir, at.path, written);
    if (error == 0 && (written.st_uid != source.st_uid || written.st_gid != source.st_gid)) {
      sys::call(SYS_fchownat, at.dir, at.path, source.st_uid, source.st_gid, AT_SYMLINK_NOFOLLOW);
    }
    return error;
  });
  co_return StepResult{result, "create the link"};
}

}  // namespace sea::mover
